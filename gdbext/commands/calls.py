"""Show the calls of a program built with -finstrument-functions.

From a dump: each thread's last calls. From the file of `gdbext run --trace FILE`: the whole run's
call tree, time by function, callers, recursion and stack use.
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from gdbext.commands import options
from gdbext.commands.host import Host
from gdbext.commands.numbers import whole_number
from gdbext.errors import Status
from gdbext.render import calls_graphs, calls_json
from gdbext.render.calls_text import duration, render_profile
from gdbext.render.last_calls import render_last_calls
from gdbext.render.terminal import Palette, printable
from gdbext.trace.model import Calls
from gdbext.trace.read import Filter, read_calls

FORMATS = ("text", "json", "chrome", "folded", "dot", "flame")
DEFAULT_TOP = {"text": 40, "dot": 100}


def declare(parser: ArgumentParser) -> None:
    parser.add_argument(
        "dump",
        metavar="DUMP_OR_TRACE",
        nargs="?",
        help="a core or a trace file, perhaps compressed; - for standard input; in gdb, leave it "
        "out for the loaded core or stopped process",
    )
    options.add_symbol_options(parser)
    options.add_output_options(parser, FORMATS)
    options.add_fail_on(parser, "none")
    parser.add_argument(
        "--top",
        type=whole_number(0),
        metavar="N",
        help="rows of each part of the text (40), or functions in a dot graph (100); 0 for all",
    )
    parser.add_argument(
        "--recursion",
        choices=("fold", "expand"),
        help="fold counts a recursive call in its outer call's node; default: fold for text only",
    )
    filters = parser.add_argument_group("filters", "A PATTERN may hold *, ? and [...].")
    for option, purpose in (
        ("--function", "only these functions, and what they call"),
        ("--exclude", "neither these functions nor what they call"),
        ("--module", "only functions of these executables and libraries, by name or path"),
    ):
        filters.add_argument(option, action="append", default=[], metavar="PATTERN", help=purpose)
    filters.add_argument(
        "--depth",
        type=whole_number(0),
        default=0,
        metavar="N",
        help="show only N levels of what the other filters leave",
    )


def limits_of_format(calls: Calls, name: str) -> list[str]:
    if name == "chrome" and calls.shortest_span:
        return [
            f"the timeline holds {len(calls.spans):,} of {calls.number():,} calls; the others took "
            f"under {duration(calls.shortest_span)} each. To keep more, raise "
            "GDBEXT_TRACE_TIMELINE and record again"
        ]
    limit = calls_graphs.MAX_FOLDED_DEPTH
    if name == "folded" and any(node.depth > limit for node in calls.tree):
        return [f"paths are cut after {limit:,} levels; --recursion fold shortens them instead"]
    return []


def render(calls: Calls, name: str, top: int | None, paint: Palette) -> str:
    if name == "text":
        text = (render_profile if calls.timed else render_last_calls)(calls, paint, top)
        return text + "".join(f"\nWarning: {printable(line)}.\n" for line in calls.warnings)
    if name == "dot":
        return calls_graphs.render_dot(calls, top)
    return {
        "json": calls_json.render_json,
        "chrome": calls_json.render_chrome,
        "folded": calls_graphs.render_folded,
        "flame": calls_graphs.render_flame,
    }[name](calls)


def run(args: Namespace, host: Host) -> Status:
    fold = args.recursion == "fold" if args.recursion else args.format == "text"
    source, extra_symbols = host.target(args.dump)
    with options.open_session(args, extra_symbols) as session, host.progress() as progress:
        calls = read_calls(
            session,
            source,
            Filter(args.function, args.exclude, args.module, args.depth),
            fold_recursion=fold,
            timeline=args.format == "chrome",
            progress=progress,
        )
    calls.warnings.extend(limits_of_format(calls, args.format))
    if (args.function or args.exclude or args.module) and not calls.tree:
        host.say("No call passes the filters. Run without them to see the names.")
    top = DEFAULT_TOP.get(args.format) if args.top is None else args.top or None
    host.deliver(render(calls, args.format, top, Palette(host.colour(args.output))), args.output)
    if args.format not in ("text", "json"):
        for warning in calls.warnings:
            host.say(f"warning: {warning}")
    crashed = any(thread.crashed for thread in calls.threads)
    return options.status_for(
        args.fail_on, crash=crashed, new=crashed, incomplete=not calls.complete
    )
