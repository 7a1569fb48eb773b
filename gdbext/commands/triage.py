"""Group many dumps by bug, tell new bugs from known ones, and name their owners.

To write several formats, follow each --format with its -o; one may go without, to standard output.
An -o with no --format goes by the file's ending: .json, .xml, .md or .html.
"""

from __future__ import annotations

import importlib
import os
from argparse import Action, ArgumentParser, Namespace
from typing import Any, Sequence

from gdbext._native import to_json
from gdbext.commands import options
from gdbext.commands.host import Host
from gdbext.commands.numbers import whole_number
from gdbext.errors import Error, Status, UsageError
from gdbext.noise import Noise
from gdbext.render.terminal import plural
from gdbext.reports.evidence import refingerprint
from gdbext.triage.inputs import find_inputs
from gdbext.triage.known import KnownList
from gdbext.triage.model import Triage, Wanted
from gdbext.triage.owners import Owners
from gdbext.triage.render.text import headline, render_text
from gdbext.triage.run import Limits, add_variables, group_inputs, label
from gdbext.triage.sample import fingerprint_of_sample

FORMATS = ("text", "json", "junit", "markdown", "html")
FORMAT_OF_ENDING = {".json": "json", ".xml": "junit", ".md": "markdown", ".html": "html"}


class _InOrder(Action):
    """Collects --format and -o in one list, since their order pairs them."""

    def __call__(self, parser: Any, args: Namespace, value: Any, option: Any = None) -> None:
        args.outputs = [*args.outputs, (self.dest, value)]


def declare(parser: ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        metavar="PATH",
        nargs="+",
        help="a dump, a saved JSON report or triage result, or a folder or archive to search",
    )
    parser.add_argument(
        "--exclude",
        metavar="GLOB",
        action="append",
        default=[],
        help="pass over files and folders that match; repeatable",
    )
    parser.add_argument("--known", metavar="FILE", help="the list of bugs that are not new")
    parser.add_argument(
        "--update-known",
        action="store_true",
        help="add the new bugs and sites to that list, or create it",
    )
    parser.add_argument(
        "--tighten-known",
        action="store_true",
        help="give that list's entries without sites those of these dumps",
    )
    parser.add_argument("--owners", metavar="CODEOWNERS", help="name each bug's owners")
    options.add_symbol_options(parser)
    parser.set_defaults(outputs=[])
    parser.add_argument("--format", choices=FORMATS, action=_InOrder, help="repeatable")
    parser.add_argument(
        "-o", "--output", metavar="FILE", action=_InOrder, help="where the format before it goes"
    )
    parser.add_argument(
        "--full", action="store_true", help="add arguments and local variables to the examples"
    )
    parser.add_argument(
        "--env", action="store_true", help="add the environment and command line to the examples"
    )
    options.add_fail_on(parser, "new,incomplete")
    parser.add_argument(
        "-j",
        "--jobs",
        type=whole_number(1),
        metavar="N",
        help="dumps at a time; default: one per core",
    )
    parser.add_argument(
        "--timeout",
        type=whole_number(1),
        metavar="SECONDS",
        default=60,
        help="give up on a dump after so long without progress; default: %(default)s",
    )


def _format_of(file: str, default: str) -> str:
    return FORMAT_OF_ENDING.get(os.path.splitext(file)[1].lower(), default)


def _destinations(given: Sequence[tuple[str, str]]) -> dict[str, str]:
    """The format for each file; `-` is standard output."""
    # One of each may come in either order, as for `report`, unless the ending says otherwise.
    if [option for option, _ in given] == ["output", "format"]:
        (_, file), (_, form) = given
        given = given[::-1] if _format_of(file, form) == form else given
    pairs: list[tuple[str, str]] = []
    previous = None
    for option, value in given:
        if option == "format":
            pairs.append(("-", value))
        elif previous == "format":
            pairs[-1] = (value, pairs[-1][1])
        else:
            pairs.append((value, _format_of(value, "text")))
        previous = option
    if len(dict(pairs)) < len(pairs):
        raise UsageError("two formats would go to one place; follow each --format with its own -o")
    return dict(pairs) or {"-": "text"}


def _render(triage: Triage, form: str, file: str, host: Host) -> str:
    if form == "json":
        return to_json(triage)
    if form == "text":
        return render_text(triage, host.colour(file), host.width() if file == "-" else 0)
    return str(importlib.import_module(f"gdbext.triage.render.{form}").render(triage))


def _deliver(triage: Triage, destinations: dict[str, str], host: Host) -> None:
    """One file that cannot be written does not cost the others."""
    errors = []
    for output, form in destinations.items():
        try:
            host.deliver(_render(triage, form, output, host), output)
        except Error as error:
            errors.append(error)
    if errors:
        raise errors[0]


def _warn_of_other_rules(triage: Triage, noise: Noise, host: Host) -> None:
    for group in triage.groups:
        # Either may have been cut too short to give the id.
        sampled = fingerprint_of_sample(group.sample, noise)
        if (
            sampled
            and sampled.id != group.id
            and refingerprint(group.example, noise).fingerprint.id != group.id
        ):
            host.say(
                f"Bug {group.id} got its id from another gdbext.ini or version of gdbext, "
                "so it may be listed twice. Use the same ones in every job."
            )


def run(args: Namespace, host: Host) -> Status:
    if args.update_known and not args.known:
        raise UsageError("--update-known needs --known FILE")
    if args.tighten_known and not args.known:
        raise UsageError("--tighten-known needs --known FILE")
    destinations = _destinations(args.outputs)
    inputs = find_inputs(args.paths, skipped=destinations, exclude=args.exclude)
    owners = Owners.from_file(args.owners) if args.owners else None
    for number, reason in owners.rules.skipped if owners else ():
        host.say(f"{args.owners}:{number}: skipped, since {reason}; correct or remove it")
    limits = Limits(args.jobs or len(os.sched_getaffinity(0)), args.timeout)
    wanted = Wanted(args.env, args.full)
    with host.progress() as progress, options.open_session(args, (), progress) as session:
        known = KnownList(args.known, session.noise, args.update_known) if args.known else None
        triage, passed_over = group_inputs(session, inputs, wanted, limits, progress, known)
        if args.full:
            triage = add_variables(triage, session, inputs, wanted, limits)
    if passed_over:
        host.say(f"Passed over {plural(passed_over, 'file')} without a crash.")
    _warn_of_other_rules(triage, session.noise, host)
    if known and (args.update_known or args.tighten_known):
        bugs, sites = known.add(triage.groups, args.update_known, args.tighten_known)
        also = f", and {plural(sites, 'site')} to bugs that it had" if sites else ""
        host.say(f"Added {plural(bugs, 'bug')} to {args.known}{also}.")
    triage = label(triage, known, owners)
    if triage.entries_without_sites:
        host.say(
            f"Entries without sites in {args.known}: {triage.entries_without_sites:,}. Each passes "
            "every crash with its id. To tighten them, triage their dumps with --tighten-known."
        )
    elif blind := sum(
        each.dumps
        for group in triage.groups
        for each in group.sites
        if each.known and each.site.at and not {"at", "source"} & set(each.matched_on)
    ):
        host.say(
            f"Passed as known without a look at the source: {plural(blind, 'dump')}. A new bug may "
            "hide there. Publish the sources with the symbols, and name that folder with --symbols."
        )
    _deliver(triage, destinations, host)
    if "-" not in destinations:
        host.say(headline(triage))
    # What could not be read may be a crash, and a new one.
    may_hide_crash = bool(triage.failed) and "none" not in args.fail_on
    if may_hide_crash:
        host.say("If a file that failed is no crash, leave it out with --exclude GLOB.")
    return options.status_for(
        args.fail_on,
        crash=any(group.is_crash for group in triage.groups),
        new=any(group.state == "new" for group in triage.groups),
        incomplete=any(group.incomplete for group in triage.groups),
    ) or (Status.INCOMPLETE if may_hide_crash else Status.DONE)
