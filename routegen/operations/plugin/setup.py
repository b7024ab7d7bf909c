"""What a host needs to run the plugin: the library, a unit for the service, and OpenSM's way to both."""

import os
import re
import stat
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from routegen.formats.opensm_conf import Site
from routegen.formats.opensm_service import TEMPLATE, under
from routegen.operations.host import SERVICE, Host
from routegen.operations.plugin.build import OPTIONS, build_plugin
from routegen.runtime.errors import InputError

DEFAULT_FOLDER = "/var/lib/routegen"
UNITS = "etc/systemd/system"
_CACHE = "/var/cache"

_UNIT = """# Written by `routegen deploy`.
[Unit]
Description=routegen, the routing engine of OpenSM
StartLimitIntervalSec=0

[Service]
Type=notify
ExecStart={python} -P -m routegen serve {folder} --jobs-command=${{JOBS_COMMAND}}
Environment=XDG_CACHE_HOME={cache}
Restart=always
RestartSec=1
TimeoutStartSec=600
WatchdogSec=180
"""
_DROP_IN = """# Written by `routegen deploy`.
[Unit]
Wants={service}
After={service}

[Service]
Environment={library_path}
"""


def options_for(site: Site) -> dict[str, str]:
    """The site's other plugins stay, and so does the LMC that an earlier bundle has set."""
    others = re.findall(r"[^,\s]+", site.in_force().get("event_plugin_name", ""))
    plugins = " ".join(dict.fromkeys([*others, OPTIONS["event_plugin_name"]]))
    lmc = {key: value for key, value in site.merged_options().items() if key.startswith("lmc")}
    return OPTIONS | {"event_plugin_name": plugins} | lmc


def files_for(host: Host, folder: Path, jobs_command: str | None) -> dict[Path, bytes]:
    """By path, all files but opensm.conf. A command for the jobs has a file of its own, so a later run keeps it."""
    if not str(folder).isprintable() or set(":;$") & set(str(folder)):
        raise InputError("a folder in LD_LIBRARY_PATH cannot have :, ;, $ or a control character", str(folder))
    _require_private(under(host.root, folder))
    with TemporaryDirectory() as scratch:
        files = {under(host.root, folder) / path.name: path.read_bytes() for path in build_plugin(scratch)}
    unit = _UNIT.format(python=_quoted(sys.executable).replace("$", "$$"), folder=_quoted(str(folder)), cache=_CACHE)
    drop_in = _DROP_IN.format(service=SERVICE, library_path=_quoted(f"LD_LIBRARY_PATH={folder}"))
    files[host.root / UNITS / SERVICE] = unit.encode()
    if jobs_command is not None:
        if not jobs_command.isprintable():
            raise InputError("the command for the jobs has a control character")
        setting = f"[Service]\nEnvironment={_quoted(f'JOBS_COMMAND={jobs_command}')}\n"
        files[host.root / UNITS / f"{SERVICE}.d" / "jobs.conf"] = setting.encode()
    for name in host.units:
        # Debian's opensm.service only starts the instances of its template.
        for each in (TEMPLATE, name) if name == "opensm.service" else (re.sub("@.*[.]", "@.", name),):
            files[host.root / UNITS / f"{each}.d" / "routegen.conf"] = drop_in.encode()
    return files


def compile_kernels(root: Path) -> None:
    """Into the service's cache, so that OpenSM is not kept waiting for that while it is stopped."""
    script = "from routegen.operations.control import warm_up; warm_up.warm_up(); warm_up.warm_up_jobs()"
    environment = os.environ | {"XDG_CACHE_HOME": str(under(root, _CACHE))}
    done = subprocess.run([sys.executable, "-P", "-c", script], env=environment, capture_output=True, check=False)
    if done.returncode:
        last = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise InputError(f"{sys.executable} cannot run the service: {last}")


def _require_private(folder: Path) -> None:
    """OpenSM runs as root, and loads any library that it finds there."""
    for path in filter(Path.exists, (folder, *folder.parents)):
        about = path.stat()
        is_sticky = about.st_mode & stat.S_ISVTX and path != folder  # as /tmp is, where others cannot replace ours
        is_shared = about.st_mode & (stat.S_IWGRP | stat.S_IWOTH) and not is_sticky
        if is_shared or about.st_uid not in (0, os.geteuid()):
            cause = f"other users can write here, and OpenSM would load their code. Use {DEFAULT_FOLDER}"
            raise InputError(cause, str(path))


def _quoted(word: str) -> str:
    """As systemd reads a word of a command or an assignment."""
    return '"' + re.sub(r'["\\]', r"\\\g<0>", word).replace("%", "%%") + '"'
