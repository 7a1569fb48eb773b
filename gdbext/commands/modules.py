"""Show each module's build ID, and where its symbols were found or everywhere that was tried."""

from argparse import ArgumentParser, Namespace

from gdbext.commands import options
from gdbext.commands.host import Host
from gdbext.errors import Status
from gdbext.render.json import to_json
from gdbext.render.text import render_modules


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
        host.deliver(to_json({"schema": report.schema, "modules": report.modules}), args.output)
    else:
        host.deliver(render_modules(report.modules), args.output)
    crashed = report.crash.kind != "snapshot"
    return options.status_for(
        args.fail_on, crash=crashed, new=crashed, incomplete=not report.complete
    )
