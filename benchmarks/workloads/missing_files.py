"""How right the stacks are with files taken away, in cores of single-stepped programs."""

from pathlib import Path

from support import stepping

CORES = 400
SEED = 2
SQL = (
    "create table t(a, b); create index i on t(b); with recursive c(x) as (select 1 union all "
    "select x + 1 from c where x < 200) insert into t select x, printf('%x', x * 7919 % 1009) "
    "from c; select * from t order by b"
)
SHELL = 'for i in {1..900}; do a[$i]=$((i * 3)); printf "%s\\n" "${a[$i]/1/2}" /etc/a*; done'
# Debian's own stripped builds, with the instructions between two cores.
INSTALLED = {
    "sqlite3": (("/usr/bin/sqlite3", ":memory:", SQL), 5000),
    "bash": (("/bin/bash", "-c", SHELL), 5000),
    "perl": (("/usr/bin/perl", "-MData::Dumper", "-e", "print Dumper \\%INC"), 8000),
}


def _samples(folder: Path):
    for number, name in enumerate([*stepping.BUILDS, *INSTALLED]):
        place = folder / str(number)
        place.mkdir(exist_ok=True)
        if name in stepping.BUILDS and not (place / "app").exists():
            stepping.build(place, name)
        argv, spacing = INSTALLED.get(name, ((place / "app",), 5000))
        yield name, stepping.step(place, argv, SEED, spacing, CORES)


def bench_missing_files(folder: Path) -> None:
    print("\n### Cores with an invented frame; with every frame of the modules at hand\n")
    print(f"| Program | Cores | Of workers | {' | '.join(stepping.FILE_SETS)} |")
    print("|---" * (3 + len(stepping.FILE_SETS)) + "|")
    for name, samples in _samples(folder):
        verdicts = [stepping.judge(samples, files) for files in stepping.FILE_SETS]
        cells = [
            f"{len(each['invented'])}; {1 - len(each['lacking']) / len(samples):.1%}"
            for each in verdicts
        ]
        workers = sum(sample.thread == "worker" for sample in samples)
        print(f"| {name} | {len(samples)} | {workers} | {' | '.join(cells)} |", flush=True)
