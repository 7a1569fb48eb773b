"""Show each module's build ID, and where its symbols were found or everywhere that was tried."""

from argparse import ArgumentParser, Namespace

from gdbext._native import command_text, to_json
from gdbext.commands import options
from gdbext.commands.host import Host
from gdbext.errors import Status
from gdbext.model import SCHEMA


def declare(parser: ArgumentParser) -> None:
    options.add_dump(parser)
    options.add_symbol_options(parser)
    options.add_output_options(parser)
    options.add_fail_on(parser, "none")


def run(args: Namespace, host: Host) -> Status:
    dump, extra_symbols = host.target(args.dump)
    with options.open_session(args, extra_symbols) as session, host.progress() as progress:
        report = session.report(dump, all_modules=True, progress=progress)
        if args.format == "json":
            text = to_json({"schema": SCHEMA, "modules": report.modules})
        else:
            text = command_text(session.native, report, False, False, True, None)[0]
    host.deliver(text, args.output)
    return options.status_of_report(args.fail_on, report)
