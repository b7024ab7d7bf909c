import os
import subprocess
import sys

import pytest

from tests.conftest import ROOT

# What bash does on Tab, with the line of the README.
TAB = """
eval "$(routegen --show-completion)"
COMP_WORDS=(routegen "$@") COMP_CWORD=$#
$(complete -p routegen | grep -o '_routegen[a-z_]*') routegen
echo "${COMPREPLY[@]}"
"""


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("bench", "benchmark"),
        ("compute x --eff", "--effort"),
        ("compute x --effort b", "best"),
        ("compute x --engine d", "dfsssp dor"),
        ("benchmark x --engine up", "updown"),
        ("compute top", ""),  # so that bash offers files
    ],
)
def test_bash_completes_commands_options_and_values(tmp_path, typed, offered):
    (tmp_path / "routegen").write_text(f'#!/bin/bash\nexec "{sys.executable}" "{ROOT}/cli.py" "$@"\n')
    (tmp_path / "routegen").chmod(0o755)
    env = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    done = subprocess.run(
        ["bash", "-c", TAB, "bash", *typed.split()], env=env, capture_output=True, text=True, check=True
    )
    assert (done.stdout.strip(), done.stderr) == (offered, "")
