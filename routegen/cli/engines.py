from routegen.cli.common import AsJson, show


def engines(as_json: AsJson = False) -> None:
    """List the routing engines, what each suits, and the lanes it needs."""
    from routegen.engines import ENGINES

    lines = [f"{name:8}{engine.suits}\n{'':8}Lanes: {engine.lanes}" for name, engine in ENGINES.items()]
    show({name: {"suits": engine.suits, "lanes": engine.lanes} for name, engine in ENGINES.items()}, lines, as_json)
