"""Send dumps to a collector, slimmed, with the token in GDBEXT_TOKEN.

Of a folder, each finished dump is sent once, however often this runs. A core or minidump that is
named is always sent. No dump is ever changed or deleted.

Exit status: 0 if all is sent, 3 if the collector cannot take dumps now, 1 on any other error.
"""

from __future__ import annotations

import contextlib
import os
import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace

from gdbext.collector.crash_context import TAG_KEY_MAX, TAGS_MAX
from gdbext.collector.text import LABEL_MAX
from gdbext.commands.host import Host
from gdbext.errors import Status, UsageError
from gdbext.paths import exists
from gdbext.render.terminal import printable
from gdbext.session import Session
from gdbext.upload.client import Collector, Postponed
from gdbext.upload.folders import list_folder
from gdbext.upload.ledger import default_folder, open_ledger
from gdbext.upload.sender import Sender


def tag(text: str) -> str:
    """Within the collector's limits, since it would cut a longer one without a word."""
    key, _, value = (part.strip() for part in text.partition("="))
    if not (0 < len(key) <= TAG_KEY_MAX and 0 < len(value) <= LABEL_MAX):
        raise ArgumentTypeError(
            f"write KEY=VALUE, such as region=eu, of up to {TAG_KEY_MAX} and {LABEL_MAX} characters"
        )
    return f"{key}={value}"


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("url", metavar="URL", help="the collector, such as https://crashes.example")
    parser.add_argument(
        "paths",
        metavar="PATH",
        nargs="*",
        help="a dump, a folder, an archive, or - for standard input; default: GDBEXT_DUMP_DIR",
    )
    parser.add_argument("--env", action="store_true", help="keep the environment and command line")
    parser.add_argument(
        "--no-slim", action="store_true", help="send each dump as it is: all memory and secrets"
    )
    parser.add_argument("--app-version", metavar="TEXT", help="the version of what crashed")
    parser.add_argument(
        "--tag",
        metavar="KEY=VALUE",
        type=tag,
        action="append",
        default=[],
        help="context for the collector, such as environment=staging (repeatable)",
    )
    parser.add_argument("--sysroot", metavar="DIR", help="a copy of the crashed machine's files")
    parser.add_argument(
        "--state",
        metavar="DIR",
        help="where to record what is sent; default: gdbext in XDG_STATE_HOME",
    )


def _paths(given: list[str]) -> list[str]:
    dump_folder = os.environ.get("GDBEXT_DUMP_DIR")
    if not given and not dump_folder:
        raise UsageError("name a dump or a folder, or set GDBEXT_DUMP_DIR")
    # The crash handler makes that folder at the first crash.
    return [p for p in given or [dump_folder or ""] if p != dump_folder or exists(p)]


def run(args: Namespace, host: Host) -> Status:
    if not re.match(r"https?://", args.url, re.I):
        raise UsageError("the collector's URL comes first, and starts with https:// or http://")
    if len(args.tag) > TAGS_MAX:
        raise UsageError(f"a crash can have {TAGS_MAX} tags; leave some out")
    collector = Collector(args.url, os.environ.get("GDBEXT_TOKEN", "").strip())
    paths = _paths(args.paths)
    folders = [path for path in paths if path != "-" and os.path.isdir(path)]

    def say(message: str) -> None:
        host.say(f"gdbext upload: {message}")

    with contextlib.ExitStack() as stack:
        # Offline, so that the collector is the only server that learns of a crash.
        session = stack.enter_context(Session(sysroot=args.sysroot, offline=True))
        sender = Sender(
            collector,
            None if args.no_slim else session,
            env=args.env,
            version=args.app_version,
            tags=args.tag,
            sent=lambda path, stored: host.write(printable(f"{stored} {path}") + "\n"),
            say=say,
        )
        try:
            for path in paths:
                if path not in folders:
                    sender.send_named(path)
            if folders:
                with open_ledger(args.state or default_folder(), collector.name) as ledger:
                    found = (f for folder in folders for f in list_folder(folder, sender.complain))
                    sender.send_new(found, ledger)
        except Postponed as postponed:
            say(f"{postponed}; run again later for the rest")
            return Status.ERROR if sender.failures else Status.INCOMPLETE
    return Status.ERROR if sender.failures else Status.DONE
