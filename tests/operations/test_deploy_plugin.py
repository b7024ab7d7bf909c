"""What `plugin` and its deployment refuse. test_guide.py has a deployment that works."""

from pathlib import Path

import pytest

import routegen
from routegen.operations.host import Host
from routegen.operations.plugin import setup
from tests.support.host import MockHost

SITE = "sm_priority 3\nrouting_engine minhop\nevent_plugin_name theirs\n"


@pytest.mark.parametrize("package", ["debian", "rhel", "nvidia"])
def test_an_opensm_that_does_not_load_the_plugin_is_put_back(opensm, tmp_path, package, monkeypatch):
    monkeypatch.setattr("routegen.operations.plugin.setup.compile_kernels", lambda _: None)
    host = MockHost(tmp_path / "host", package, 0x1234)
    host.conf.write_text(SITE)
    host.write(f"run/units/{host.unit}", "")
    before = host.state()
    with host.entered(), pytest.raises(routegen.OutputError, match=r"no tables from the service.*as it was"):
        routegen.deploy(settle=0.1)
    assert host.state() == before
    assert host.calls()[-2:] == ["daemon-reload ", f"start {host.unit}"]


def test_the_command_for_the_jobs_reaches_the_unit_as_one_word(opensm, tmp_path):
    with MockHost(tmp_path / "host", "debian", 0x1234).entered():
        files = setup.files_for(Host.find(), Path("/opt/my routes"), 'squeue -o "%i %N" $MORE')
    text = {path.name: data.decode(errors="replace") for path, data in files.items()}
    assert 'serve "/opt/my routes" --jobs-command=${JOBS_COMMAND}\n' in text["routegen.service"]
    assert text["jobs.conf"].endswith('Environment="JOBS_COMMAND=squeue -o \\"%%i %%N\\" $MORE"\n')


def test_a_folder_that_others_can_write_is_refused(opensm, tmp_path):
    host = MockHost(tmp_path / "host", "debian", 0x1234)
    routegen.build_plugin(folder := host.root / "opt/state")
    folder.chmod(0o777)
    with host.entered(), pytest.raises(routegen.InputError, match="other users can write here"):
        routegen.deploy(folder, dry_run=True)


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [("CC", "no-such-compiler", "cannot run the compiler"), ("CFLAGS", "-nostdinc", "did not build.*libopensm-dev")],
)
def test_a_build_that_fails_says_what_to_install(tmp_path, monkeypatch, variable, value, cause):
    monkeypatch.setenv(variable, value)
    with pytest.raises(routegen.InputError, match=cause):
        routegen.build_plugin(tmp_path / "state")
    assert not any(tmp_path.iterdir())
