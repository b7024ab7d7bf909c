from pathlib import Path
from typing import Annotated

import typer


def generate(
    shape: Annotated[list[str], typer.Argument(metavar="SHAPE", help="Such as torus:8x8x8, or a fabric to convert.")],
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="ibnetdiscover text, or .graphml or .edges.")
    ] = "-",
    hosts: Annotated[
        int | None, typer.Option(min=0, help="Hosts on each switch that has any.  [default: by shape]")
    ] = None,
    parallel: Annotated[int, typer.Option(min=1, help="Cables between neighbouring switches.")] = 1,
    rate: Annotated[
        str | None, typer.Option("--rate", "--speed", help="Width and speed of every cable.  [default: 4xEDR]")
    ] = None,
    upper_hosts: Annotated[int, typer.Option(min=0, help="Hosts on each switch that would have none.")] = 0,
    slow_cables: Annotated[
        float, typer.Option(min=0, help="Cables at the speed of the generation before: a count, or a share below 1.")
    ] = 0,
    slow_switches: Annotated[float, typer.Option(min=0, help="Switches of the generation before, likewise.")] = 0,
    fail_cables: Annotated[float, typer.Option(min=0, help="Cables to lose: a count, or a share below 1.")] = 0,
    fail_switches: Annotated[float, typer.Option(min=0, help="Switches to lose, likewise.")] = 0,
    shuffle_ports: Annotated[bool, typer.Option("--shuffle-ports", help="Plug cables into ports in no order.")] = False,
    seed: Annotated[int, typer.Option(min=0, help="For random fabrics, failures and ports.")] = 1,
) -> None:
    """Write a fabric of a given shape, in a form that ibsim loads.

    \b
    fattree2:LEAVESxSPINES            mesh:AxBx...     dragonfly:SWITCHESxGLOBAL_PORTS[xGROUPS]
    fattree3:RADIX[xPODS[xUPLINKS]]   torus:AxBx...    dragonflyplus:LEAVESxGROUPS
    kary:KxN                          hyperx:AxBx...   slimfly:PRIME_POWER   polarfly:PRIME_POWER
    hypercube:DIMENSIONS              kautz:DEGREExLENGTH   random:SWITCHESxDEGREE

    \b
    xgft:DOWNxUP[xDOWNxUP...]            directors:LEAVESxDIRECTORS[xCABLES[xRADIX]]
    uneven:PODSxLEAVESxSPINES[xCORES]    enclosures:LOWERxUPPERxLINE_CHIPS[xRADIX[xUPLINKS]]
    rails:RAILSxNODESxUNITS[xSPINES[xCORES]]   islands:ISLANDSxLEAVESxSPINESxCABLES
    """
    import routegen
    from routegen.formats.files import check_output

    if len(shape) == 1 and ("." in shape[0] or Path(shape[0]).exists()):
        if upper_hosts or slow_cables or slow_switches:
            raise routegen.InputError("--upper-hosts, --slow-cables and --slow-switches need a shape, not a file")
        check_output(output, shape[0])
        fabric = routegen.read_fabric(shape[0], hosts=hosts, rate=rate, parallel=parallel)
    else:
        check_output(output)
        fabric = routegen.generate(
            " ".join(shape),
            hosts=hosts,
            rate=rate,
            parallel=parallel,
            seed=seed,
            upper_hosts=upper_hosts,
            slow_cables=slow_cables,
            slow_switches=slow_switches,
        )
    fabric = routegen.fail(fabric, cables=fail_cables, switches=fail_switches, seed=seed)
    routegen.write_fabric(routegen.shuffle_ports(fabric, seed) if shuffle_ports else fabric, output)
