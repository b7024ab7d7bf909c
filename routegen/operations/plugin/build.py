"""Building the plugin against the headers of the installed OpenSM."""

import os
import shlex
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from routegen.formats.files import Source, replace_files
from routegen.runtime.errors import InputError

LIBRARY, CONF = "libroutegen.so", "plugin.conf"
OPTIONS = {"event_plugin_name": "routegen", "routing_engine": "routegen,no_fallback", "use_ucast_cache": "FALSE"}
_FLAGS = "-O2 -g0 -shared -fPIC -pthread -Wall -Wextra -Wno-unused-parameter -Werror"
_HEADERS = "/usr/include/infiniband"
_PACKAGES = "On Debian: apt-get install gcc libopensm-dev libibumad-dev. On RHEL: dnf install gcc opensm-devel"


def build_plugin(folder: Source) -> list[Path]:
    """Build the library that makes routegen a routing engine of OpenSM, and write the options that load it.

    OpenSM loads only a plugin that was built for its own version, so build it again after each upgrade of OpenSM. The
    environment's ``CC`` and ``CFLAGS`` are honoured; give ``-isystem DIR`` for headers in another place.

    Parameters
    ----------
    folder : path
        The folder of `serve`. The plugin looks for the service's socket beside itself.

    Returns
    -------
    list of pathlib.Path
        The library, and the file of options for ``opensm.conf``.

    Raises
    ------
    InputError
        If there is no compiler, or OpenSM's headers are missing or older than 3.3.22.
    OutputError
        If the files cannot be written.

    Examples
    --------
    >>> [path.name for path in routegen.build_plugin("state")]
    ['libroutegen.so', 'plugin.conf']
    """
    compiler = [*shlex.split(os.environ.get("CC") or "gcc"), *shlex.split(f"{_FLAGS} {os.environ.get('CFLAGS', '')}")]
    with TemporaryDirectory() as scratch:
        built = Path(scratch, LIBRARY)
        command = [*compiler, "-isystem", _HEADERS, "routegen.c", "-o", str(built), "-ldl"]
        try:
            done = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True, check=False)
        except OSError as error:
            raise InputError(f"cannot run the compiler {compiler[0]}: {error.strerror}. {_PACKAGES}") from None
        if done.returncode:
            cause = next((line for line in done.stderr.splitlines() if "error" in line), done.stderr[-200:])
            raise InputError(f"the plugin did not build: {cause}. It needs OpenSM 3.3.22 or later. {_PACKAGES}")
        options = "".join(f"{key} {value}\n" for key, value in OPTIONS.items())
        contents = {Path(folder, LIBRARY): [built.read_bytes()], Path(folder, CONF): [options.encode()]}
    replace_files(contents)  # by a rename, as a running OpenSM has the old library mapped
    return list(contents)
