"""The functions that `import gdbext` offers."""

from __future__ import annotations

from typing import Iterable

from gdbext import _native
from gdbext.errors import Error
from gdbext.model import Fingerprint, Module, Report
from gdbext.noise import Noise, load_noise
from gdbext.reports.evidence import AnyFrame, fingerprint_of_stacks, refingerprint
from gdbext.session import Path, Session

__all__ = ["Error", "Report", "Session", "build_id", "fetch", "fingerprint", "report", "report_all"]


def report(
    path: Path,
    symbols: Iterable[Path] = (),
    *,
    sysroot: Path | None = None,
    offline: bool = False,
    env: bool = False,
    noise: Noise | None = None,
) -> Report:
    """Report on a dump. Raises `gdbext.Error` if it cannot be read at all.

    Like the commands, it reads the nearest gdbext.ini, unless `noise` is given.
    """
    noise = noise or load_noise()
    with Session(symbols, sysroot=sysroot, offline=offline, noise=noise) as session:
        return session.report(path, env=env)


def report_all(
    path: Path,
    symbols: Iterable[Path] = (),
    *,
    sysroot: Path | None = None,
    offline: bool = False,
    env: bool = False,
    noise: Noise | None = None,
) -> list[Report]:
    """Like `report`, but gives each crash of a log, in the log's order."""
    noise = noise or load_noise()
    with Session(symbols, sysroot=sysroot, offline=offline, noise=noise) as session:
        return session.report_all(path, env=env)


def build_id(path: Path) -> str | None:
    """A file's build ID in hex, or None if it has none or is not ELF."""
    return _native.build_id(path)


def fetch(build_id: str, what: str = "debuginfo", symbols: Iterable[Path] = ()) -> str | None:
    """The verified local path of a build's "debuginfo" or "executable", or None."""
    with Session(symbols) as session:
        return session.fetch(build_id, what)


def fingerprint(
    frames: Iterable[AnyFrame] | Report,
    kind: str = "bad-access",
    message: str | None = None,
    *,
    program: str | None = None,
    modules: Iterable[Module] = (),
    noise: Noise | None = None,
) -> Fingerprint:
    """The fingerprint of frames, innermost first, as objects or as JSON has them.

    Given a whole report instead, it takes everything but `noise` from that.
    """
    noise = noise or load_noise()
    if isinstance(frames, Report):
        return refingerprint(frames, noise).fingerprint
    return fingerprint_of_stacks([frames], kind, message, program, modules, noise)[0]
