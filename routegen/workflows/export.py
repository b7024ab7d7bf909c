"""`export`: a bundle in another program's format."""

from pathlib import Path

from routegen.bundle.read import read_bundle
from routegen.formats import ibdmchk
from routegen.formats.files import Source, protecting_inputs, replace_files
from routegen.runtime.errors import InputError

EXPORTS = {"ibdmchk": ibdmchk.render}


def export(bundle: Source, form: str, folder: Source) -> list[Path]:
    """Write a bundle in another program's format, and return the files."""
    if form not in EXPORTS:
        raise InputError(f"there is no format {form!r}; choose from {', '.join(EXPORTS)}")
    with protecting_inputs(bundle):
        contents = {Path(folder) / name: chunks for name, chunks in EXPORTS[form](read_bundle(bundle)).items()}
        replace_files(contents)
    return list(contents)
