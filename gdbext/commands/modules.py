"""Show each module's build ID, and where its symbols were found or everywhere that was tried."""

from argparse import ArgumentParser, Namespace

from gdbext.commands import options
from gdbext.commands.host import Host
from gdbext.errors import Status
from gdbext.model import SCHEMA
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
        if args.fail_on == {"none"}:
            modules, status = session.modules(dump, progress), Status.DONE
        else:
            report = session.report(dump, all_modules=True, progress=progress)
            modules, status = report.modules, options.status_of_report(args.fail_on, report)
    if args.format == "json":
        host.deliver(to_json({"schema": SCHEMA, "modules": modules}), args.output)
    else:
        host.deliver(render_modules(modules), args.output)
    return status
