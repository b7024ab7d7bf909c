from routegen.cli.common import AsJson, FabricFile, show


def info(fabric: FabricFile, as_json: AsJson = False) -> None:
    """Show a fabric's size, link rates and oddities."""
    from routegen.analysis.description import describe
    from routegen.formats.fabrics import read_fabric
    from routegen.report.terminal import describe_lines

    described = describe(read_fabric(fabric))
    show(described, describe_lines(described), as_json)
