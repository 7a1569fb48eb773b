"""Cores at arbitrary instructions of real programs, judged against their tracked call stacks."""

import collections
import json
import re

import gdbext
from gdbext._native import to_json
from support.stacks import physical_addresses
from support.tools import PROGRAMS, run

SOURCES = PROGRAMS / "stepping"
RUNTIME = r"libc\.so|ld-linux|libm\.so|libstdc\+\+|libgcc_s"
LUA = ("-I/usr/include/lua5.4", SOURCES / "ledger.c")
BUILDS = {
    "SQLite and Lua, linked in": ("gcc", "-O2", *LUA, "-l:libsqlite3.a", "-l:liblua5.4.a", "-lm"),
    "SQLite and Lua as libraries": ("gcc", "-O2", *LUA, "-lsqlite3", "-llua5.4"),
    "nlohmann::json, g++": ("g++", "-O2", SOURCES / "catalog.cc"),
    "nlohmann::json, clang++": (
        "clang++",
        "-O2",
        "-fno-omit-frame-pointer",
        SOURCES / "catalog.cc",
    ),
}
# Whether a module's file is at hand, by its name and whether it is the program.
FILE_SETS = {
    "all": lambda name, is_program: True,
    "only the program": lambda name, is_program: is_program,
    "no C or C++ runtime": lambda name, is_program: not re.match(RUNTIME, name),
    "no other library": lambda name, is_program: is_program or re.match(RUNTIME, name),
    "no program": lambda name, is_program: not is_program,
}

Sample = collections.namedtuple("Sample", "core thread addresses")


def build(folder, name):
    run(*BUILDS[name], "-pthread", "-o", folder / "app")
    return folder / "app"


def step(folder, argv, seed, spacing, count):
    """Up to `count` cores of a program's run, about `spacing` instructions apart."""
    if not (folder / "truth").exists():
        run("gcc", "-O2", SOURCES / "stepper.c", "-o", folder / "stepper")
        bare = ("env", "-i", "PATH=/usr/bin", "LANG=C.UTF-8")
        run(*bare, "./stepper", seed, spacing, count, *argv, cwd=folder, timeout=1800)
    rows = map(str.split, (folder / "truth").read_text().splitlines())
    return [
        Sample(folder / f"{number}.core", thread, [int(word, 16) for word in words])
        for number, thread, *words in rows
    ]


def is_in_order(some, all_of_them):
    remaining = iter(all_of_them)
    return all(each in remaining for each in some)


def judge(samples, file_set):
    """The cores with an `invented` frame, and those `lacking` one of a module that is at hand."""
    last = gdbext.report(samples[-1].core)
    has_file = FILE_SETS[file_set]
    at_hand = [
        m for m in last.modules if m.path and has_file(m.name, m.path == last.process.executable)
    ]
    ranges = [range(int(module.start, 16), int(module.end, 16)) for module in at_hand]
    faults = {"invented": [], "lacking": []}
    files = [module.path for module in at_hand]
    with gdbext.Session(files, recorded_paths=False, system_debug="/nonexistent") as session:
        for sample in samples:
            thread = json.loads(to_json(session.report(sample.core)))["threads"][0]
            listed = physical_addresses(thread)
            wanted = [pc for pc in sample.addresses if any(pc in each for each in ranges)]
            if not is_in_order(listed, sample.addresses):
                faults["invented"].append(sample.core.name)
            if not is_in_order(wanted, listed):
                faults["lacking"].append(sample.core.name)
    return faults
