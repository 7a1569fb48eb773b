"""Show why a process died, which bug it is, and every thread's frames.

The executable and its symbols are found by build ID: in --symbols folders, at their recorded
paths, in the system's debug folders, then on the servers in DEBUGINFOD_URLS.
"""

from __future__ import annotations

import contextlib
import os
from argparse import ArgumentParser, Namespace

from gdbext.commands import options
from gdbext.commands.host import Host, ProcessExited
from gdbext.errors import Status, UsageError
from gdbext.model import SCHEMA
from gdbext.systemd import open_latest_core


def declare(parser: ArgumentParser) -> None:
    options.add_dump(parser)
    parser.add_argument(
        "--latest",
        metavar="MATCH",
        nargs="?",
        const="",
        help="take the newest crash from coredumpctl; MATCH is a pid, a name or a path",
    )
    options.add_symbol_options(parser)
    options.add_output_options(parser)
    parser.set_defaults(format=None)
    parser.add_argument("--all", action="store_true", help="hide no frames in the text")
    parser.add_argument("--full", action="store_true", help="add arguments and local variables")
    parser.add_argument("--env", action="store_true", help="add the environment and command line")
    options.add_fail_on(parser, "none")


def _report_exit(exited: ProcessExited, args: Namespace, host: Host) -> Status:
    """There is no crash to report on, but a test that failed must still fail its job."""
    if args.format == "json":
        from gdbext._native import to_json

        ending = {"status": exited.exit_status, "signal": exited.signal, "message": str(exited)}
        host.deliver(to_json({"schema": SCHEMA, "exited": ending}), args.output)
    else:
        host.deliver(f"{exited}\n", args.output)
    if exited.signal and args.fail_on & {"crash", "new"}:
        return Status.CRASH
    return Status.ERROR if exited.signal or exited.exit_status else Status.DONE


def run(args: Namespace, host: Host) -> Status:
    if not args.format and (args.output or "").lower().endswith(".json"):
        args.format = "json"
    with contextlib.ExitStack() as stack:
        if args.latest is not None:
            if args.dump:
                raise UsageError("name a dump or give --latest, not both")
            descriptor = open_latest_core(args.latest, host.say)
            stack.callback(os.close, descriptor)
            args.dump = f"/proc/self/fd/{descriptor}"
        try:
            dump, extra_symbols = host.target(args.dump)
        except ProcessExited as exited:
            return _report_exit(exited, args, host)
        session = stack.enter_context(options.open_session(args, extra_symbols))
        progress = stack.enter_context(host.progress())
        if args.full and args.dump:
            from gdbext.reports.variables import report_with_variables

            report = report_with_variables(session, args.dump, args.env, progress)
        else:
            report = session.report(dump, env=args.env, full=args.full, progress=progress)
            if args.full:
                report = host.add_variables(report)
        if args.format == "json":
            from gdbext._native import to_json

            text = to_json(report)
        else:
            from gdbext._native import command_text

            colour = host.colour(args.output)
            text, complete = command_text(session.native, report, colour, args.all, False, progress)
            report = report._replace(complete=complete)
        host.reported(args)
    host.deliver(text, args.output)
    return options.status_of_report(args.fail_on, report)
