"""The `workspace` section."""

from pathlib import Path

from mxfleet.config import formats, grants
from mxfleet.config.fields import Field
from mxfleet.core.values.people import People
from mxfleet.core.values.tool_calls import Approval, Grant
from mxfleet.core.values.workspace import STAGES, ContextLimits, DiscoveryLimits, Workspace


def read_workspace(field: Field, everyone: People) -> Workspace | None:
    if not field:
        return None
    field.keys("repos", "users", "writable", "approval", "exclude", "context", "discovery")
    repos = {name: _root(entry) for name, entry in formats.named(field["repos"]).items()}
    if not repos:
        field["repos"].fault("names no folder; add one, such as {site: ../../site}")
    users = grants.people(field["users"]) if field["users"] else None
    return Workspace(
        repos=repos,
        users=users,
        writing=_writing(field, users, everyone),
        exclude=tuple(entry.required("a pattern") for entry in field["exclude"].each()),
        context=_context(field["context"]),
        discovery=_discovery(field["discovery"]),
    )


def _root(field: Field) -> Path:
    root = formats.existing(field, folders_too=True)
    if not root.is_dir():
        field.fault(f"{root} is a file; name a folder")
    return root


def _writing(field: Field, users: People | None, everyone: People) -> Grant | None:
    writable, approval, readers = field["writable"], field["approval"], users
    if writable.is_mapping:
        writable.keys("users", "approval")
        users = grants.people(writable["users"]) if writable["users"] else users
        if writable["approval"]:
            if approval:
                approval.fault("is set under `writable` too; keep one of the two")
            approval = writable["approval"]
    wanted = grants.approval(approval, everyone if users is None else users)
    if not (writable.is_mapping or writable.flag(False)):
        return None
    return Grant(users, wanted or Approval(), readers)  # Even `none`: nothing is written unseen.


def _context(field: Field) -> ContextLimits:
    field.keys("max_files", "max_file_kb", "max_total_kb")
    return ContextLimits(
        files=field["max_files"].whole(ContextLimits.files, least=0),
        file_size=1000 * field["max_file_kb"].whole(ContextLimits.file_size // 1000),
        total_size=1000 * field["max_total_kb"].whole(ContextLimits.total_size // 1000),
    )


def _discovery(field: Field) -> DiscoveryLimits:
    field.keys("timeout", "stage_timeouts", "retries", "cache", "keep")
    stages = field["stage_timeouts"].keys(*STAGES).entries()
    return DiscoveryLimits(
        timeout=field["timeout"].duration(DiscoveryLimits.timeout),
        stage_timeouts={name: entry.duration(0.0) for name, entry in stages.items()},
        retries=field["retries"].whole(DiscoveryLimits.retries, least=0, most=10),
        cache=field["cache"].duration(DiscoveryLimits.cache),
        keep=field["keep"].duration(DiscoveryLimits.keep),
    )
