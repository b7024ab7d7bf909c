"""The entries of a bundle's report.json that routegen acts on. It may have others."""

from typing import Annotated, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from routegen.runtime.limits import MAX_LID, SERVICE_LEVELS

Guid = Annotated[str, Meta(pattern=r"\A0x[0-9a-f]{1,16}\Z")]
Checksum = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
# The surrogates that are allowed stand for bytes that are not UTF-8.
FilePath = Annotated[str, Meta(pattern=r"\A[^\0\ud800-\udc7f\udd00-\udfff]+\Z")]
Setting = str | int | bool | UnsetType


class AssignedLid(Struct):
    guid: Guid
    former_lid: int


class VirtualLid(Struct):
    guid: Guid  # of the physical port
    lid: Annotated[int, Meta(ge=1, le=MAX_LID)]


class RoutedJob(Struct):
    id: str
    nodelist: str
    patterns: list[Annotated[str, Meta(pattern=r"\A(ring(:[1-9][0-9]{0,8})?|halving-doubling|all-to-all)\Z")]]


class ReportSchema(Struct):
    format_version: Literal[1, 2]
    lanes: Annotated[int, Meta(ge=1, le=SERVICE_LEVELS)]
    study_only: bool
    managers: list[Guid]
    assigned_lids: list[AssignedLid]
    install_dir: FilePath
    merged_conf: FilePath | None
    checksums: dict[str, Checksum]
    virtual_lids: list[VirtualLid] | UnsetType = UNSET
    engine: Setting = UNSET
    effort: Setting = UNSET
    seed: Setting = UNSET
    sl_per_direction: Setting = UNSET
    lmc: Setting = UNSET
    usual_load: Annotated[float, Meta(ge=0, lt=1e300)] | UnsetType = UNSET
    load_without_jobs: Annotated[float, Meta(gt=0, lt=1e300)] | UnsetType = UNSET
    host_order: Annotated[str, Meta(pattern=r"\A[0-9,\[\]-]*\Z")] | UnsetType = UNSET
    repaired_from: Checksum | UnsetType = UNSET
    steps: list[Checksum] | UnsetType = UNSET
    jobs: list[RoutedJob] | UnsetType = UNSET
    safe_steps: int | None = None
