"""Runs the commands of csrc/cli, and does for them what needs Python."""

from __future__ import annotations

from types import SimpleNamespace

from gdbext import _native, paths
from gdbext.commands.host import Host, ProcessExited

TYPE_CHECKING = False  # `typing` would add a third to a report's time in gdb
if TYPE_CHECKING:
    from gdbext.model import Report


class Callbacks:
    """What csrc/binding/commands.c calls. `given` has the command's arguments by name."""

    def __init__(self, name: str, host: Host) -> None:
        self._name, self._host = name, host
        self.write, self.say = host.write, host.say
        self.args = SimpleNamespace()

    def make_report(
        self, given: dict[str, object], saved: bytes | None
    ) -> tuple[Report, list[str]]:
        """Also returns more places where its symbols and sources may be."""
        from gdbext.reports.saved import load_report
        from gdbext.reports.variables import report_with_variables
        from gdbext.session import Session

        args = self.args = SimpleNamespace(**given)
        if saved is not None:
            return load_report(saved, args.dump, env=args.env), []
        target, places = self._host.target(args.dump)
        session = Session(
            [*args.symbols, *places], sysroot=args.sysroot, offline=args.offline, noise=args.noise
        )
        with session, self._host.progress() as progress:
            if args.dump:
                return report_with_variables(session, args.dump, args.env, progress), places
            options = {"env": args.env, "full": args.full, "all_modules": self._name == "modules"}
            report = session.report(target, progress=progress, **options)
        return self._host.add_variables(report) if args.full else report, places

    def own_target(self) -> tuple[object, list[str]]:
        """It is kept here, since the engine only borrows a process's way to read memory."""
        self._target = self._host.target(None)
        return self._target

    def reported(self, given: dict[str, object]) -> None:
        self._host.reported(SimpleNamespace(**given))


def _report_exit(exited: ProcessExited, args: SimpleNamespace, host: Host) -> int:
    """There is no crash to report on, but a test that failed must still fail its job."""
    from gdbext.model import SCHEMA

    ending = {"status": exited.exit_status, "signal": exited.signal, "message": str(exited)}
    as_json = _native.to_json({"schema": SCHEMA, "exited": ending})
    host.deliver(as_json if args.format == "json" else f"{exited}\n", args.output)
    killed = bool(exited.signal)
    failed = killed or bool(exited.exit_status)
    return _native.status_for(args.fail_on, killed, killed, False) or int(failed)


def run_native(name: str, words: list[str], host: Host) -> int | None:
    """`words` start with the command's name in messages. Returns None for --help."""
    callbacks = Callbacks(name, host)
    try:
        return _native.run_command(
            name, words, callbacks, paths.FETCHER, host.colour(), host.width(), host.has_target
        )
    except ProcessExited as exited:
        if name != "report":
            raise
        return _report_exit(exited, callbacks.args, host)
