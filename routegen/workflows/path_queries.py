"""Asks a subnet manager for the service level (SL) of each path, as a job would. It runs under `ibsim-run`.

OpenSM dumps no SLs, ibsim cuts a bulk answer short, and a run of `saquery` for each pair would take hours. So this
program calls libibmad. Its arguments are the manager's LID, a file with a line of source GUIDs and a line of
destination GUIDs, and the file to write, which gets a byte for each pair.
"""

import ctypes
import sys
from pathlib import Path

_SUBNET_ADMINISTRATION = 3  # the management class
_DEFAULT_PREFIX = 0xFE80 << 112
_SL_BYTE = 53  # of a PathRecord, whose low four bits are the SL


def main(manager_lid: str, asked: str, answers: str) -> None:
    mad = ctypes.CDLL("libibmad.so.5")
    mad.mad_rpc_open_port.restype = ctypes.c_void_p
    port = ctypes.c_void_p(mad.mad_rpc_open_port(None, 0, (ctypes.c_int * 1)(_SUBNET_ADMINISTRATION), 1))
    if not port:
        sys.exit("the emulated port does not open")
    mad.mad_rpc_set_timeout(port, 60_000)
    manager = (ctypes.c_int * 64)(int(manager_lid))  # an ib_portid_t, which starts with the LID
    record, levels = ctypes.create_string_buffer(1024), bytearray()
    sources, targets = (
        [(_DEFAULT_PREFIX | int(guid)).to_bytes(16) for guid in line.split()]
        for line in Path(asked).read_text().splitlines()
    )
    for source in sources:
        for target in targets:
            if mad.ib_path_query_via(port, source, target, manager, record) < 0:
                sys.exit(f"it has no path from {source[8:].hex()} to {target[8:].hex()}")
            levels.append(record.raw[_SL_BYTE] & 15)
    Path(answers).write_bytes(levels)


if __name__ == "__main__":
    main(*sys.argv[1:])
