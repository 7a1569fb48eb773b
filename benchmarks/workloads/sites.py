"""How many planted bugs pass as known, and how many known ones fail in a later release."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import Callable

from support import planted

# The rule was chosen on the first three. Do not tune it on stb.
PROGRAMS = {
    "Duktape (C)": (planted.build_duktape, 300),
    "nlohmann/json (C++)": (planted.build_json, 150),
    "regex-syntax (Rust)": (planted.build_regex, 150),
    "stb (C, held out)": (planted.build_stb, 150),
}
LEAST_BUGS = 20


def show_row(title: str, rule: Callable, first: dict, later: dict, other: dict) -> None:
    figures = (*planted.score(first, later, rule), planted.score(first, other, rule).failed)
    print(f"| {title} | {' | '.join(f'{each:.1%}' for each in figures)} |")


def show(name: str, found: dict) -> None:
    first, later, other = (found[release] for release in planted.RELEASES)
    kinds = Counter(crash.kind for crash in first.values())
    print(f"\n### {name}: {len(first)} bugs\n")
    print(", ".join(f"{count} x {kind}" for kind, count in kinds.most_common()))
    print(
        "\n| Known by | New that pass | Distinct new that pass | Known that fail | Other compiler |"
    )
    print("|---|---|---|---|---|")
    for title, rule in planted.RULES.items():
        show_row(title, rule, first, later, other)
    if kinds["null pointer"] >= LEAST_BUGS:
        nulls = (
            {number: crash for number, crash in each.items() if crash.kind == "null pointer"}
            for each in (first, later, other)
        )
        show_row("The same, null pointers alone", rule, *nulls)
    print(f"| The floor | {planted.floor(later):.1%} | | | |", flush=True)


def bench_sites(folder: Path) -> None:
    for name, (build, most) in PROGRAMS.items():
        show(name, planted.crashes(folder / build.__name__[len("build_") :], build, most))
