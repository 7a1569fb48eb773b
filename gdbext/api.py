"""The functions that `import gdbext` offers."""

from __future__ import annotations

from typing import Any, Iterable, Mapping, Union

from gdbext import _native
from gdbext.errors import Error
from gdbext.model import Fingerprint, Frame, Module, Report
from gdbext.noise import NO_NOISE, Noise
from gdbext.session import Path, Session

__all__ = ["Error", "Report", "Session", "build_id", "fetch", "fingerprint", "report"]

AnyFrame = Union[Frame, Mapping[str, Any]]


def report(
    path: Path,
    symbols: Iterable[Path] = (),
    *,
    sysroot: Path | None = None,
    offline: bool = False,
    env: bool = False,
    noise: Noise = NO_NOISE,
) -> Report:
    """Report on a dump. Raises `gdbext.Error` if it cannot be read at all."""
    with Session(symbols, sysroot=sysroot, offline=offline, noise=noise) as session:
        return session.report(path, env=env)


def build_id(path: Path) -> str | None:
    """A file's build ID in hex, or None if it has none or is not ELF."""
    return _native.build_id(path)


def fetch(build_id: str, what: str = "debuginfo", symbols: Iterable[Path] = ()) -> str | None:
    """The verified local path of a build's "debuginfo" or "executable", or None."""
    with Session(symbols) as session:
        return session.fetch(build_id, what)


def _engine_frame(frame: AnyFrame, modules: Mapping[str, Module]) -> _native._Frame:
    fields: Mapping[str, Any] = frame._asdict() if isinstance(frame, Frame) else frame
    module = modules.get(fields.get("module") or "")
    return (
        fields.get("function"),
        fields.get("file"),
        fields.get("module"),
        module.path if module else None,
        module.build_id if module else None,
        int(fields.get("offset") or "0", 16),
        fields.get("repeat") or 1,
        fields.get("trust") == "scan",
        fields.get("role") == "handler",
    )


def fingerprint(
    frames: Iterable[AnyFrame] | Report,
    kind: str = "bad-access",
    message: str | None = None,
    *,
    program: str | None = None,
    modules: Iterable[Module] = (),
    noise: Noise = NO_NOISE,
) -> Fingerprint:
    """The fingerprint of frames, innermost first, as objects or as JSON has them.

    Given a whole report instead, it takes everything but `noise` from that.
    """
    stacks: list[Iterable[AnyFrame]]
    if isinstance(frames, Report):
        whole, crash = frames, frames.crash
        kind, message, program, modules = (
            crash.kind,
            crash.message,
            whole.process.name,
            whole.modules,
        )
        tids = crash.deadlock if kind == "deadlock" else (whole.threads[0].tid,)
        by_tid = {thread.tid: thread.frames for thread in reversed(whole.threads)}
        stacks = [by_tid.get(tid, ()) for tid in tids]
    else:
        stacks = [frames]
    by_name = {module.name: module for module in modules}
    converted = [[_engine_frame(frame, by_name) for frame in stack] for stack in stacks]
    return _native.fingerprint(converted, kind, message, program, noise)
