"""Plants bugs in real programs, and scores rules that tell known crashes from new ones.

One build holds all of a program's bugs, and PLANT wakes one. A planted line's text does not say
which bug it is. Two bugs count as different even if they end in the very same crash.
"""

import contextlib
import functools
import itertools
import os
import random
import re
import shutil
import subprocess
from pathlib import Path
from statistics import fmean
from typing import Callable, NamedTuple

from gdbext import fingerprint
from gdbext.session import Session
from gdbext.triage.sites import as_listed, compare
from support.handler import LIBRARY, NO_REPORT
from support.tools import PROGRAMS, run

DRIVERS = PROGRAMS / "planted"
RELEASES = ("first", "next", "other compiler")
INTEGER = r"(?:int|size_t|duk_(?:small_)?u?(?:int|idx|size|int32|arridx)_t|stbi__uint32)"
DECLARED = re.compile(r"\b(?!return|else|goto)(\w+)(\s*\*+\s*|\s+)(\w+)\s*(?=[;=,)\[])")
ASSIGNED = re.compile(r"(\s+)(?:[\w ]+[ *]+)?(\w+) = [^;{}]*;\s*(?:/\*.*\*/)?")
# Constants and the members' defaults, after which no statement can follow.
UNFIT = re.compile(r"constexpr|const |\*this =|\w[ *]+\w+ = (nullptr|0|static_cast<.*>\(-1\));")
CONDITION = re.compile(r"(\s+(?:\} )?(?:else )?if) \(((?:(?! = )[^;\"])*)\)( \{|)")
ASSERTED = re.compile(r"(\s+)(?:STBIR?|STBIW|JSON)_ASSERT\((.*)\);")


def _is_balanced(text):
    depth = 0
    return all((depth := depth + (c == "(") - (c == ")")) >= 0 for c in text) and not depth


def _plant_in_c(text, choice):
    """Yields each line, with the kind of bug that it holds or None."""
    lines = [line for line in text.split("\n") if not line.startswith("#line")]
    kinds = {}
    for before, line, after in zip(["", *lines], lines, [*lines[1:], ""]):
        for type, star, name in DECLARED.findall(line):
            is_integer = re.fullmatch(INTEGER, type) and "const" not in line
            kinds[name] = "pointer" if "*" in star else "integer" if is_integer else None
        condition, asserted = CONDITION.fullmatch(line), ASSERTED.fullmatch(line)
        if condition and _is_balanced(condition[2]):
            yield "{} (FLIP({})){}".format(*condition.groups()), "wrong branch"
            continue
        if asserted:
            yield "{}assert(FLIP({}));".format(*asserted.groups()), "failed assertion"
            continue
        yield line, None
        assigned = ASSIGNED.fullmatch(line)
        stands_alone = before.rstrip()[-1:] in ";{}/" and not after.strip().startswith("else")
        if assigned and stands_alone and kinds.get(assigned[2]) and not UNFIT.search(line):
            indent, name = assigned.groups()
            pointers = [("zero", "null pointer")] * 2 + [("freed_block()", "use after free")]
            is_pointer = kinds[name] == "pointer"
            value, kind = choice(pointers) if is_pointer else ("far_away", "bad index")
            yield f"{indent}SPOIL({name}, {value});", kind


def _plant_in_rust(text, choice):
    changes = (
        (r"^(\s+assert!\()([^,]*)(\);)$", r"\1crate::flip(\2)\3", "failed assertion"),
        (r"\.unwrap\(\)", ".spoil().unwrap()", "empty option"),
        (r"(?<=ranges)\[(\w+)\]|(?<=lits)\[(\w+)\]", r"[crate::wild(\1\2)]", "bad index"),
        (r"^(\s+(?:\} else )?if )(?!let )(.*)( \{)$", r"\1crate::flip(\2)\3", "wrong branch"),
    )
    for line in text.partition("#[cfg(test)]\nmod tests")[0].split("\n"):
        found = [each for each in changes if re.search(each[0], line) and "//" not in line]
        yield (re.sub(*found[0][:2], line, count=1), found[0][2]) if found else (line, None)


def _write(path, planted, release, first_line=1):
    """Returns the line and kind of each bug. Later releases have other lines in between."""
    shifts, lines, bugs = random.Random(1), [], []
    for line, kind in planted:
        lines.append(line)
        if kind:
            bugs.append((first_line + len(lines) - 1, kind))
        if release != "first" and line.endswith(";") and shifts.random() < 0.15:
            lines += [""] * shifts.randint(1, 3)
    path.write_text("\n".join(lines) + "\n")
    return bugs


def _build_c(folder, release, text, driver, compilers, *flags):
    source = folder / f"program{Path(driver).suffix}"
    planted = [
        *_plant_in_c(text, random.Random(2).choice),
        (f'#include "{DRIVERS / driver}"', None),
    ]
    bugs = _write(source, planted, release)
    compiler = compilers[release == "other compiler"]
    header = ("-include", DRIVERS / "plant.h")
    run(compiler, "-g", "-w", *header, source, "-o", folder / "app", *flags, "-lm", timeout=1800)
    return [(str(line), kind) for line, kind in bugs]


def build_duktape(folder, release):
    home = Path("/usr/share/duktape")
    text = (home / "duktape.c").read_text()
    return _build_c(folder, release, text, "duktape_main.c", ("gcc", "clang"), "-O1", f"-I{home}")


def build_stb(folder, release, level="-O2"):
    text = "#define STBI_NO_SIMD\n#define STBI_NO_GIF\n#define STBI_NO_PSD\n#define STBI_NO_PIC\n"
    for name in ("image", "image_write", "image_resize"):
        text += f"#define STB_{name.upper()}_IMPLEMENTATION\n"
        text += Path(f"/usr/include/stb/stb_{name}.h").read_text()
    return _build_c(folder, release, text, "stb_main.c", ("gcc", "clang"), level)


def build_json(folder, release):
    seen = set()

    def included(name):
        text = "" if name in seen else Path("/usr/include", name).read_text()
        seen.add(name)
        return re.sub(r"#include <(nlohmann/.*?)>", lambda found: included(found[1]), text)

    text = included("nlohmann/json.hpp")
    return _build_c(folder, release, text, "json_main.cc", ("g++", "clang++"), "-std=c++17", "-O1")


def build_regex(folder, release):
    """The other compiler is the PATH's rustc, which may be Debian's again, at another level."""
    crate = next(Path("/usr/share/cargo/registry").glob("regex-syntax-0.6*"))
    shutil.copytree(crate / "src", folder / "src", dirs_exist_ok=True)
    bugs = []
    for file in sorted(folder.glob("src/**/*.rs")):
        if file.name not in ("lib.rs", "main.rs") and "unicode" not in str(
            file.relative_to(folder)
        ):
            text = file.read_text() + "\n"
            planted = [*_plant_in_rust(text, None), ("use crate::Spoil;", None)]
            lines = _write(file, planted, release)
            bugs += [(f"{file.relative_to(folder)}:{line}", kind) for line, kind in lines]
    root = re.sub(r"#!\[(forbid|deny).*", "", (folder / "src/lib.rs").read_text())
    (folder / "src/main.rs").write_text(root + (DRIVERS / "regex_main.rs").read_text())
    compiler, level = ("rustc", 1) if release == "other compiler" else ("/usr/bin/rustc", 0)
    flags = ("--edition=2018", "-g", "-Awarnings", "-Cpanic=abort", f"-Copt-level={level}")
    run(compiler, *flags, "src/main.rs", "-o", "app", cwd=folder, timeout=1800)
    return bugs


class Crash(NamedTuple):
    kind: str  # of the planted bug
    top: tuple
    stack: tuple  # the kind, and every frame's place
    fingerprint: object


def _dump(folder, release, place):
    """The handler's dump, or None if the bug did no harm."""
    dumps = folder / "dumps" / place.replace("/", "-")
    if not dumps.exists():
        dumps.mkdir(parents=True)
        env = {**NO_REPORT, "PLANT": place, "LD_PRELOAD": LIBRARY, "GDBEXT_DUMP_DIR": dumps}
        limits = ("prlimit", "--core=0", "--as=500000000", "--stack=1000000", "--cpu=1")
        with contextlib.suppress(subprocess.TimeoutExpired):
            run(*limits, folder / "app", int(release != "first"), env=env, status=None, timeout=20)
    return next(dumps.glob("core*"), None)


@functools.lru_cache(maxsize=None)
def _plain(function):
    """The same with both compilers."""
    return fingerprint([{"function": function, "module": "app"}], kind="abort").title


def _crash(session, dump, kind):
    report = session.report(os.fspath(dump))
    frames = (frame for frame in report.threads[0].frames if frame.role in ("user", "shared"))
    names = [_plain(frame.function) for frame in itertools.islice(frames, 3)]
    places = (frame.offset for frame in report.threads[0].frames)
    return Crash(kind, tuple(names), (report.crash.kind, *places), report.fingerprint)


def crashes(folder: Path, build: Callable, most: int, releases=RELEASES):
    """For each release, the crashes of up to `most` bugs, by the bugs' numbers."""
    found = {}
    for release in releases:
        home = folder / release.replace(" ", "-")
        listing = home / "bugs.txt"
        if not listing.exists():
            home.mkdir(parents=True, exist_ok=True)
            listing.write_text("".join(f"{at} {kind}\n" for at, kind in build(home, release)))
        bugs = [line.split(" ", 1) for line in listing.read_text().splitlines()]
        if release == "first":
            said = run(home / "app", 0, env={"PLANT": "list"}).stderr
            reached = set(re.findall(r"reached (\S+)", said))
            numbers = [number for number, (place, _) in enumerate(bugs) if place in reached]
            random.Random(3).shuffle(numbers)
        else:
            numbers = list(found["first"])
        found[release] = {}
        with Session(offline=True) as session:
            for number in numbers:
                dump = len(found[release]) < most and _dump(home, release, bugs[number][0])
                if dump:
                    found[release][number] = _crash(session, dump, bugs[number][1])
    return found


def _by_site(with_sources):
    def matches(known, crash):
        if known.fingerprint.id != crash.fingerprint.id:
            return False
        listed, site = as_listed(known.fingerprint.site), crash.fingerprint.site
        return compare(listed, site if with_sources else site._replace(source=None)).matches

    return matches


RULES = {
    "The id alone": lambda known, crash: known.fingerprint.id == crash.fingerprint.id,
    "The top three functions": lambda known, crash: known.top == crash.top,
    "id and site, without sources": _by_site(False),
    "id and site, with sources": _by_site(True),
}


class Score(NamedTuple):
    passed: float  # of the new bugs
    passed_if_distinct: float  # of those whose stack is not exactly that of a known bug
    failed: float  # of the known bugs


def floor(later):
    """The share of new bugs that pass under any rule: their stack and site are a known bug's."""

    def is_alike(known, crash):
        return (known.stack, known.fingerprint.site) == (crash.stack, crash.fingerprint.site)

    return score(later, later, is_alike).passed


def score(first, later, rule, rounds=40):
    """Puts a random half of the first release's bugs on a list, again and again, and triages the
    later release's."""
    passed_by, twins = {}, {}
    for number, crash in later.items():
        passed_by[number] = {other for other, known in first.items() if rule(known, crash)}
        twins[number] = {other for other, each in later.items() if each.stack == crash.stack}
    new, distinct, old = [], [], []
    for seed in range(rounds):
        listed = set(random.Random(seed).sample(sorted(first), len(first) // 2))
        for number, others in passed_by.items():
            (old if number in listed else new).append(bool(others & listed))
            if not twins[number] & listed:
                distinct.append(bool(others & listed))
    return Score(fmean(new), fmean(distinct), 1 - fmean(old))
