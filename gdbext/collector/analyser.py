"""Reads dumps in a process of its own, which has limits and holds no file of the collector's."""

from __future__ import annotations

import hashlib
import itertools
import os
import pickle
import resource
import select
import time
from collections import deque
from typing import Iterable, NamedTuple, Sequence, Tuple, Union

from gdbext._native import package_label
from gdbext.collector import bugs, projects
from gdbext.collector.likeness import Likenesses, Repeat, likeness_of
from gdbext.collector.settings import Settings
from gdbext.collector.site import Site
from gdbext.collector.text import LABEL_MAX, clean
from gdbext.errors import Error, MachineError
from gdbext.explain import reason_of
from gdbext.model import Module, Report
from gdbext.reports.evidence import deciding_threads
from gdbext.session import Session
from gdbext.triage.examine import examine_or_raise
from gdbext.triage.model import Group, Triage, Wanted
from gdbext.triage.run import UNREAD_IN_LOG
from gdbext.triage.workers import Heartbeat, Lost, Worker

# A session never forgets a build, nor that a server lacked one.
LIFETIME_S = 600
# In place of the time at which a crash's symbols were searched for.
SEARCH_FAILED = 0
# The process is handed so many dumps at once. Taking turns with it for each is slower.
SLOTS = 32
# How long to wait for a dump that was handed over, but that another worker has taken since.
UNWANTED_S = 1


def _lower_limit(which: int, most: int) -> None:
    """The collector may have been started under a lower one, which it cannot raise."""
    present = resource.getrlimit(which)[0]
    limit = most if present == resource.RLIM_INFINITY else min(most, present)
    resource.setrlimit(which, (limit, limit))


class Analysis(NamedTuple):
    group: Group
    builds: tuple[str, ...]  # the build IDs of the program's own modules on the stack
    lacking: dict[str, str]  # a module's name, by build ID
    stack: str  # with symbols lacking: the same for crashes that they will show to be one bug
    has_gap: bool  # frames are missing, so the same `stack` may yet be of several bugs
    version: str
    searched: float  # symbols that came after this time may have been missed

    @property
    def quality(self) -> int:
        return 2 * (not self.lacking) + self.group.example.complete

    def as_repeat(self, project: str) -> Repeat | None:
        """Its likeness covers all that the ledger goes by. None if it needs the ledger anyway."""
        if self.lacking:
            return None
        group, report = self.group, self.group.example
        origin = (project, report.process.executable, report.release, self.version, self.builds)
        found = (report.fingerprint, group.call_paths, bugs.place_of(report), report.complete)
        message = clean(report.crash.message or "", LABEL_MAX)
        return Repeat(likeness_of(origin, found), self.quality, message, bugs.member_of(group))


class Unreadable(NamedTuple):
    reason: str


Outcome = Union[Analysis, Repeat, Unreadable, Lost]
Upcoming = Iterable[Tuple[str, Iterable[bytes]]]  # the keys and contents of dumps


def _for_the_on_call(warning: str) -> str:
    """Without the server's folders, and without advice on options that only `gdbext report` has."""
    problem, tried, rest = warning.partition(" Tried: ")
    can_publish = tried and "DEBUGINFOD_URLS" in rest
    return (
        f"{problem} Publish that build with `gdbext symbols publish`." if can_publish else problem
    )


def _analysis(group: Group, searched: float) -> Analysis | Lost:
    report: Report = group.example
    if report.warnings:
        report = report._replace(warnings=tuple(map(_for_the_on_call, report.warnings)))
        group = group._replace(example=report)
    threads = deciding_threads(report)
    frames = [frame for thread in threads for frame in thread.frames]
    by_name = {module.name: module for module in report.modules if module.build_id}
    own: dict[str, Module] = {}
    lacking = {}
    is_sure = report.complete and not report.fingerprint.weak
    for name, is_own in {(frame.module, frame.role == "user"): None for frame in frames}:
        module = by_name.get(name or "")
        if module and module.build_id:
            if is_own:
                own[module.build_id] = module
            # A system library is wanted only for its unwind rules.
            is_absent = not (module.matched_by or is_sure)
            if module.symbols not in ("dwarf", "gopclntab") if is_own else is_absent:
                lacking[module.build_id] = module.name
    if report.failures:
        # Its bug may be the wrong one, so it waits like one that lacks symbols, and is read again.
        lacking = lacking or {build: module.name for build, module in own.items()}
        searched = SEARCH_FAILED
        if not lacking:
            return Lost(" ".join(report.failures))
    stack = ""
    if lacking:
        places = [(frame.module, frame.offset or frame.function) for frame in frames]
        builds = sorted(module.build_id or "" for module in report.modules)
        stack = hashlib.sha256(ascii((group.id, builds, places)).encode()).hexdigest()[:32]
    packages = (package_label(module.package or "") for module in own.values())
    version = report.release.name if report.release else next(filter(None, packages), "")
    is_scanned = any(frame.trust == "scan" for frame in frames)
    is_cut = any(thread.stop != "outermost" for thread in threads)
    has_gap = (is_scanned or is_cut) and not report.log  # symbols add no caller to a log
    return Analysis(group, tuple(own), lacking, stack, has_gap, version, searched)


def _outcomes(found: Triage | None, searched: float) -> list[Outcome]:
    """One for each crash of a log, and one for whatever of it could not be read."""
    if not found:
        return [Unreadable("contains no crash; send a core dump, a minidump or a crash log")]
    reasons = [failure.error for failure in found.failed]
    for group in found.groups[:1]:
        reasons += [each for each in group.example.warnings if each.startswith(UNREAD_IN_LOG)]
    analyses = [_analysis(group, searched) for group in found.groups]
    return [*analyses, *map(Unreadable, reasons)] or _outcomes(None, searched)


def open_session(site: Site, settings: Settings, withheld: Sequence[str] = ()) -> Session:
    """It sees the store and the servers in DEBUGINFOD_URLS, and nothing else of this machine."""
    folder = site.store.folder
    return Session(
        [folder],
        noise=settings.noise,
        recorded_paths=False,
        system_debug=folder,
        withheld=withheld,
        local_sources=False,
    )


def _open_descriptors() -> list[int]:
    listed = os.listdir("/proc/self/fd")
    return [int(name) for name in listed if os.path.lexists(f"/proc/self/fd/{name}")]


class Analyser:
    """Reads one project's dumps. Its process is kept, so each build's symbols are parsed once.

    For a dump whose likeness is in `settled`, it gives a Repeat in place of the Analysis.
    """

    def __init__(self, site: Site, project: str, settled: Likenesses) -> None:
        self._site, self._project, self._settled = site, project, settled
        self._slots = [os.memfd_create("dump") for _ in range(SLOTS)]
        self._handed: deque[tuple[str, int]] = deque()  # key and slot, in the order of the replies
        self._worker: Worker[list[Outcome]] | None = None
        self._last: tuple[str, list[Outcome]] = ("", [])
        self._basis: object = None
        self._expires = 0.0

    def _shortened(self, outcomes: list[Outcome]) -> list[Outcome]:
        """A report is slow to send. Those of a log are always needed, to divide it."""
        first = outcomes[0]
        if len(outcomes) == 1 and isinstance(first, Analysis) and not first.group.example.log:
            repeat = first.as_repeat(self._project)
            if repeat and repeat.likeness in self._settled:
                return [repeat]
        return outcomes

    def _start(self, settings: Settings) -> Worker[list[Outcome]]:
        session: Session | None = None
        started = time.time()
        with self._site.database.reading() as db:
            withheld = projects.withheld_from(db, self._project)

        def job(path: str, _heartbeat: Heartbeat) -> list[Outcome]:
            nonlocal session
            if not session:
                # Not RLIMIT_AS, which would count symbol files that are merely mapped.
                _lower_limit(resource.RLIMIT_DATA, settings.max_memory)
                _lower_limit(resource.RLIMIT_FSIZE, settings.max_unpacked)
                session = open_session(self._site, settings, withheld)
            try:
                found = examine_or_raise(session, path, Wanted(), None)
            except (MachineError, OSError) as error:
                return [Lost(reason_of(error, path))]
            except Error as error:
                return [Unreadable(reason_of(error, path))]
            return self._shortened(_outcomes(found, started))

        others = [fd for fd in _open_descriptors() if fd > 2 and fd not in self._slots]
        return Worker(job, [f"/proc/self/fd/{slot}" for slot in self._slots], others)

    def _stop(self) -> str:
        worker, self._worker, self._last = self._worker, None, ("", [])
        while self._handed:
            os.ftruncate(self._handed.pop()[1], 0)
        return worker.stop() if worker else ""

    def close(self) -> None:
        self._stop()
        for slot in self._slots:
            os.close(slot)

    def _hand_over(self, worker: Worker[list[Outcome]], dumps: Upcoming) -> None:
        try:
            for slot, (key, content) in zip(self._slots, dumps):
                self._handed.append((key, slot))
                with open(slot, "wb", closefd=False) as file:
                    file.seek(0)
                    file.writelines(content)
        except BaseException:
            self._stop()
            raise
        worker.assign(*range(len(self._handed)))

    def _await(self, worker: Worker[list[Outcome]], timeout_s: float) -> list[Outcome] | Lost:
        deadline = time.monotonic() + timeout_s
        poller = select.poll()
        poller.register(worker.replies, select.POLLIN)
        reply = worker.next_received()
        try:
            while not reply and poller.poll(max(deadline - time.monotonic(), 0) * 1000):
                reply = worker.receive()
        except EOFError:
            return Lost(f"made the analyser process exit ({self._stop()}); check --max-memory")
        if not reply:
            return Lost(f"took over {timeout_s:g} s to read; raise --timeout")
        outcome: list[Outcome] | Lost = pickle.loads(reply)
        return outcome

    def _take_next(self, worker: Worker[list[Outcome]], timeout_s: float) -> list[Outcome]:
        """What became of the first dump that was handed over."""
        key, slot = self._handed.popleft()
        try:
            outcome = self._await(worker, timeout_s)
        except BaseException:
            self._stop()  # or its reply would be taken for the next dump's
            raise
        finally:
            os.ftruncate(slot, 0)
        outcomes: list[Outcome] = [outcome] if isinstance(outcome, Lost) else outcome
        if len(outcomes) > 1:
            self._last = (key, outcomes)
        elif isinstance(outcomes[0], Lost):
            self._stop()
        return outcomes

    def analyse(
        self,
        key: str,
        content: Iterable[bytes],
        settings: Settings,
        symbols: str,
        upcoming: Upcoming = (),
    ) -> list[Outcome]:
        """One outcome for each crash. `key` names the content, and `symbols` changes whenever some
        arrive. A log is read once, though each of its crashes is asked for.

        `upcoming` will probably be asked for next, in order."""
        if self._basis != (settings, symbols) or time.monotonic() > self._expires:
            self._stop()
        if self._last[0] == key:
            return self._last[1]
        while self._worker and self._handed and self._handed[0][0] != key:
            self._take_next(self._worker, UNWANTED_S)
        if not self._worker:
            self._worker = self._start(settings)
            self._basis, self._expires = (settings, symbols), time.monotonic() + LIFETIME_S
        if not self._handed:
            self._hand_over(self._worker, itertools.chain([(key, content)], upcoming))
        return self._take_next(self._worker, settings.timeout_s)
