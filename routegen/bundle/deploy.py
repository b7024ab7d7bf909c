"""The shell commands that put a bundle into service."""

from pathlib import Path
from shlex import quote

from routegen.bundle import layout
from routegen.bundle.manifest import Report

SITE_CONF = "/etc/opensm/opensm.conf"
LID_CACHE = "/var/cache/opensm/guid2lid"


def deploy_commands(folder: Path, report: Report) -> list[str]:
    """To run as root on the subnet manager's host, and on each standby's."""
    installed, commands = Path(report["install_dir"]), []
    if installed != folder.absolute():
        commands.append(
            f"mkdir -p {quote(str(installed))} && cp -a {quote(f'{folder.absolute()}/.')} {quote(str(installed))}"
        )
    conf, lids = (quote(str(installed / name)) for name in (layout.CONF, layout.LIDS))
    return [
        *commands,
        "systemctl stop opensm",
        f"touch {SITE_CONF} && cp -p --backup=numbered {SITE_CONF} {SITE_CONF}.before-routegen",
        # OpenSM takes the last value of an option, so appending overrides the site's routing and keeps all else.
        f"cp {conf} {SITE_CONF}" if report["merged_conf"] else f"(echo; cat {conf}) >> {SITE_CONF}",
        f"cp --backup=numbered {lids} {LID_CACHE}",
        "systemctl start opensm",
    ]
