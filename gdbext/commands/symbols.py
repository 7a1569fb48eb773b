"""Publish, strip, verify and prune debug symbols.

A store is a folder laid out like the debuginfod protocol's URLs, or an HTTP(S) URL that serves one
and takes PUT. GDBEXT_TOKEN is sent as a bearer token to the --to URL, and nowhere else.
"""

from __future__ import annotations

import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace

from gdbext import _native
from gdbext.commands.host import Host
from gdbext.commands.subcommands import add_actions
from gdbext.errors import Status
from gdbext.store import inventory

SECONDS_IN = {"h": 3600, "d": 24 * 3600, "w": 7 * 24 * 3600}


def age(text: str) -> int:
    number, unit = text[:-1], text[-1:].lower()
    if not (number.isdecimal() and len(number) < 10 and unit in SECONDS_IN):
        raise ArgumentTypeError("write hours, days or weeks, such as 12h, 30d or 8w")
    return int(number) * SECONDS_IN[unit]


def prefix_map(text: str) -> tuple[str, str]:
    actual, _, recorded = text.rpartition("=")
    if not actual or not os.path.isabs(recorded):
        raise ArgumentTypeError("write FOLDER=/AS/RECORDED, as for -fdebug-prefix-map")
    return os.path.abspath(actual), os.path.normpath(recorded)


def add_repeatable(parser: ArgumentParser, option: str, value: str, meaning: str) -> None:
    parser.add_argument(
        option, metavar=value, action="append", default=[], help=f"{meaning} (repeatable)"
    )


def declare_tree(parser: ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        metavar="PATH",
        nargs="+",
        help="a file, a folder to search, or a package, an archive or a container image",
    )
    add_repeatable(parser, "--exclude", "GLOB", "skip files and folders that match")


def declare_publishing(parser: ArgumentParser) -> None:
    declare_tree(parser)
    parser.add_argument("--to", metavar="STORE", required=True, help="a folder or an HTTP(S) URL")
    add_repeatable(parser, "--label", "LABEL", "a label for `symbols prune`, such as nightly")
    parser.add_argument("--release", metavar="NAME", help="the release that these builds are in")
    parser.add_argument("--commit", metavar="HASH", help="the commit that was built")
    add_repeatable(
        parser, "--look-in", "DIR", "also search here for .dwo, .dwp, dwz and debug files"
    )
    parser.add_argument("--sources", action="store_true", help="add the project's source files")
    add_repeatable(
        parser,
        "--source-root",
        "DIR",
        "with --sources: add the files under DIR, with any suffix, instead of the project's",
    )
    parser.add_argument(
        "--prefix-map",
        metavar="DIR=AS",
        type=prefix_map,
        action="append",
        default=[],
        help="with --sources: what was given to -fdebug-prefix-map (repeatable)",
    )
    parser.add_argument(
        "--repair",
        action="store_true",
        help="read the files that are already stored, and replace damaged ones",
    )
    parser.add_argument(
        "--no-pieces",
        action="store_true",
        help="do not store pieces, which saves time and space; reports then read whole files",
    )
    parser.add_argument(
        "--fail-on",
        choices=("incomplete", "none"),
        help="whether a file without symbols gives exit status 3 (by default only if `strip` has "
        "to leave it unstripped)",
    )


def declare_verifying(parser: ArgumentParser) -> None:
    declare_tree(parser)
    add_repeatable(parser, "--symbols", "STORE", "a folder or URL to ask, before DEBUGINFOD_URLS")
    parser.add_argument("--offline", action="store_true", help="use only folders, and no servers")


def declare_pruning(parser: ArgumentParser) -> None:
    parser.add_argument("store", metavar="STORE", help="the store's folder")
    add_repeatable(parser, "--label", "GLOB", "labels that expire; no glob matches `unlabelled`")
    add_repeatable(
        parser, "--keep-label", "GLOB", "labels that never expire, even if --label matches"
    )
    parser.add_argument(
        "--older-than",
        metavar="AGE",
        type=age,
        help="only labels last published longer ago than this, such as 12h, 30d or 8w",
    )
    parser.add_argument(
        "--yes", action="store_true", help="remove the builds, instead of only listing them"
    )


ACTIONS = {
    "publish": (declare_publishing, "Copy ELF files and their debug information to a store."),
    "strip": (declare_publishing, "Publish, then strip each file whose symbols are stored."),
    "verify": (declare_verifying, "Fail unless every ELF file is stripped and has its symbols."),
    "prune": (declare_pruning, "Remove builds from a store, by label or by age."),
    "list": (declare_tree, "List ELF files with their build IDs."),
}


def declare(parser: ArgumentParser) -> None:
    add_actions(parser, ACTIONS)


def list_files(args: Namespace, host: Host) -> Status:
    lines = (
        _native.listed_file(file.name, file.build_id, file.content, file.has_dwarf, file.has_symtab)
        for file in inventory.find(args.paths, args.exclude, opens_packages=False)
    )
    host.write("".join(lines))
    return Status.DONE


def run(args: Namespace, host: Host) -> Status:
    if args.action == "list":
        return list_files(args, host)
    # Imported late, because threads and HTTP take longer to load than a listing takes to make.
    from gdbext.commands.symbols_actions import BY_NAME

    return BY_NAME[args.action](args, host)
