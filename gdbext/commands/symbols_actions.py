"""The actions of `gdbext symbols` that use a store: from options to work, and on to messages."""

from __future__ import annotations

import contextlib
import os
import time
from argparse import Namespace
from typing import Callable, Iterator, Sequence

from gdbext import _native
from gdbext.commands.host import Host
from gdbext.errors import Error, Status, UsageError
from gdbext.render.terminal import plural, printable, table
from gdbext.store import inventory, labels, locations, releases, summary, transfer
from gdbext.store.findings import Finding
from gdbext.store.folder import FolderStore
from gdbext.store.inventory import ElfFile
from gdbext.store.prune import Plan, Pruner, Rule, name_of, size_of
from gdbext.store.publish import Options, Publisher, outside_of
from gdbext.store.sources import SourceRules
from gdbext.store.strip import Stripper, is_scratch, require_eu_strip
from gdbext.store.verify import auditor_for, verify


@contextlib.contextmanager
def ticking(host: Host, activity: str) -> Iterator[Callable[[int, int], None]]:
    with host.progress() as show:
        yield lambda done, total: show(activity, done, total) if show else None


def conclude(host: Host, findings: Sequence[Finding], incomplete_fails: bool) -> Status:
    for path, message, _ in sorted(findings):
        host.say(f"{path}: {message}" if path else message)
    statuses = {finding.status for finding in findings}
    if Status.ERROR in statuses:
        return Status.ERROR
    return Status.INCOMPLETE if incomplete_fails and Status.INCOMPLETE in statuses else Status.DONE


def publishing_options(args: Namespace) -> Options:
    if (args.source_root or args.prefix_map) and not args.sources:
        raise UsageError("--source-root and --prefix-map only choose sources; add --sources")
    for folder in args.source_root + args.look_in:
        if not os.path.exists(folder):
            raise UsageError(f"{folder} does not exist; check --source-root and --look-in")
    rules = SourceRules(sorted(map(os.path.realpath, args.source_root)), args.prefix_map)
    return Options(
        labels=list(map(labels.checked, args.label)),
        look_in=args.look_in,
        sources=rules if args.sources else None,
        compare=args.repair or args.action == "strip",
        repair=args.repair,
        release=releases.chosen(args.release, args.commit),
        with_pieces=not args.no_pieces,
    )


def without_archives(files: list[ElfFile], action: str, host: Host) -> list[ElfFile]:
    """Leaves out the archives that were not opened, and says so."""
    archives = [file.name for file in files if file.is_archive]
    if archives:
        host.say(
            f"Did not open {plural(len(archives), 'archive')} inside a folder, such as "
            f"{archives[0]}. To include one, name it as a PATH of `gdbext symbols {action}`."
        )
    return [file for file in files if not file.is_archive]


def publish_tree(args: Namespace, host: Host) -> tuple[Publisher, list[ElfFile], list[Finding]]:
    options = publishing_options(args)
    store = locations.open_for_writing(args.to)
    with host.progress() as progress:
        found = inventory.find(args.paths, args.exclude, progress, args.action != "strip")
    for packed in filter(None, (file.packed for file in found if args.action == "strip")):
        raise UsageError(f"{packed.archive} is an archive; strip the files before you archive them")
    found = without_archives(outside_of(store, found), "publish", host)
    files = [
        file
        for file in found
        # A link may lead out of the tree, to a file that is not this build's to strip.
        if not is_scratch(file) and not (file.is_link and args.action == "strip")
    ]
    findings = transfer.damage_in(args.paths, args.exclude, files, store)
    damaged = {os.path.normpath(finding.path) for finding in findings}
    files = [file for file in files if os.path.normpath(file.path) not in damaged]
    publisher = Publisher(store, files, options)
    with ticking(host, "publishing") as tick:
        findings += publisher.run(tick)
    if not publisher.builds and not findings:
        nothing = "holds no executable or shared library; name the build's output folder"
        findings = [Finding(path, nothing) for path in args.paths]
    failed = {finding.path for finding in findings if finding.status == Status.ERROR}
    stored = [build for build in publisher.builds if build.path not in failed]
    added = [build for build in stored if build.id in publisher.added]
    host.write(
        "".join(f"{printable(line)}\n" for line in summary.of_builds(added))
        + f"Published {plural(len(added), 'build')} to {printable(store.name)}; "
        + f"{len(stored) - len(added):,} already there.\n"
    )
    return publisher, files, findings


def run_publish(args: Namespace, host: Host) -> Status:
    _, files, findings = publish_tree(args, host)
    return conclude(host, summary.of_findings(findings, files), args.fail_on == "incomplete")


def run_strip(args: Namespace, host: Host) -> Status:
    require_eu_strip()
    publisher, files, findings = publish_tree(args, host)
    stripper = Stripper(publisher.store)
    with ticking(host, "stripping") as tick:
        findings += stripper.run(files, findings, tick)
    unstripped = {file.path for file in files if file.has_code and not file.is_stripped}
    left = unstripped.difference(stripper.stripped)
    rest = f"; {len(left):,} left unstripped" if left else ""
    host.write(f"Stripped {plural(len(stripper.stripped), 'file')}{rest}.\n")
    return conclude(host, findings, args.fail_on == "incomplete" if args.fail_on else bool(left))


def run_verify(args: Namespace, host: Host) -> Status:
    # A server may come with libdebuginfod's signature policy in front.
    places = [*args.symbols, *(url.split()[-1] for url, _ in _native.servers())]
    stores = [locations.open_for_reading(place, _native.token_for) for place in places]
    if args.offline:
        stores = [store for store in stores if isinstance(store, FolderStore)]
    if not stores:
        raise UsageError("there is no store to ask; give --symbols STORE or set DEBUGINFOD_URLS")
    found = without_archives(inventory.find(args.paths, args.exclude), "verify", host)
    files = [file for file in found if not file.is_link]
    if not files:
        raise Error(f"{', '.join(args.paths)} holds no ELF file; name the folder to be shipped")
    with ticking(host, "verifying") as tick:
        findings = verify(files, auditor_for(stores), tick)
    status = conclude(host, findings, incomplete_fails=True)
    unfit = len({finding.path for finding in findings if finding.path})
    count = plural(len(files), "ELF file")
    host.write(
        f"Not ready to ship: {unfit:,} of {count}.\n"
        if unfit
        else f"Verified {count}: stripped, with all debug information stored.\n"
    )
    return status


def show_plan(store: FolderStore, plan: Plan, rule: Rule) -> str:
    rows = []
    total = 0
    for entry in plan.doomed:
        size = size_of(store, entry)
        total += size
        date = time.localtime(max(entry.dates.values(), default=entry.written))
        facts = [time.strftime("%Y-%m-%d", date), f"{size / 1e6:,.1f} MB", name_of(store, entry)]
        rows.append(["remove", entry.id, *facts, ", ".join(sorted(entry.dates))])
    for entry in plan.kept:
        keepers = [label for label, date in entry.dates.items() if not rule.expires(label, date)]
        if keepers and len(keepers) < len(entry.dates):
            reason = "also labelled " + ", ".join(sorted(keepers))
            rows.append(["keep", entry.id, "", "", name_of(store, entry), reason])
    counts = f"{len(plan.doomed):,} of {plural(len(plan.doomed) + len(plan.kept), 'build ID')}"
    return f"{table(rows)}To remove: {counts}, {total / 1e6:,.1f} MB.\n"


def run_prune(args: Namespace, host: Host) -> Status:
    folder = locations.folder_of(args.store)
    if folder is None:
        raise UsageError("HTTP cannot list a store; run this on the server, on the store's folder")
    if not args.label and args.older_than is None:
        raise UsageError("say what to remove, with --label, --older-than or both")
    store = FolderStore(folder)
    rule = Rule(args.label, args.keep_label, time.time() - (args.older_than or 0))
    pruner = Pruner(store, rule)
    with store.locked(".prune.lock") if args.yes else contextlib.nullcontext():
        if args.yes:
            pruner.recover()
        plan = pruner.plan()
        host.write(show_plan(store, plan, rule))
        if not args.label:
            host.say(
                "Age alone removes nothing; name the labels that expire with --label. "
                f"Builds that were published without one have the label `{labels.UNLABELLED}`."
            )
        if args.yes:
            host.write(f"Removed {plural(len(pruner.carry_out(plan)), 'build ID')}.\n")
        elif plan.doomed:
            host.say("Nothing was removed; add --yes to remove these.")
    return Status.DONE


BY_NAME = {"publish": run_publish, "strip": run_strip, "verify": run_verify, "prune": run_prune}
