"""Finding ELF files in a build's tree, and publishing them."""

from __future__ import annotations

import random
import shutil
import subprocess
from pathlib import Path

from harness import measure, show

PLACEHOLDER = bytes(range(100, 120))


def make_tree(folder: Path, count: int) -> Path:
    """A quarter of the files are ELF, each with its own build ID; the rest are text and data."""
    folder /= str(count)
    if (folder / "ready").exists():
        return folder
    folder.mkdir(exist_ok=True)
    models = []
    for flag in ("-pie", "-shared"):
        options = ("-g3", "-O2", "-fPIC", flag, f"-Wl,--build-id=0x{PLACEHOLDER.hex()}")
        source = b'#include <stdio.h>\nint main(void) { return puts("hello"); }'
        subprocess.run(
            ["gcc", *options, "-xc", "-", "-o", folder / "model"], input=source, check=True
        )
        models.append((folder / "model").read_bytes())
    chance = random.Random(1)

    def noise(size: int) -> bytes:
        return chance.getrandbits(8 * size).to_bytes(size, "little")

    header = Path("/usr/include/stdio.h").read_bytes()
    for number in range(count):
        name, content = {
            0: ("tool", models[0].replace(PLACEHOLDER, noise(20))),
            1: ("plugin.so", models[1].replace(PLACEHOLDER, noise(20))),
            2: ("data.bin", noise(4000)),
            3: ("run", b"#!/bin/sh\nexec tool\n"),
            4: ("settings.json", b'{"level": 3}\n'),
        }.get(number % 8, ("api.h", header[: chance.randrange(500, 8000)]))
        path = folder / "tree" / f"package{number // 40}" / f"{number}-{name}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    (folder / "ready").touch()
    return folder


def bench_store_scan(folder: Path) -> None:
    for count in (2000, 20000):
        top = make_tree(folder, count)
        whole = measure("`gdbext symbols list`", "gdbext symbols list tree", top, "dwarf")
        batched = "find tree -type f -exec eu-readelf -n {} +"
        peers = [measure("batched `eu-readelf -n`", batched, top, "Build ID")]
        if count == 2000:
            for end in ("+", "';'"):
                command = f"find tree -type f -exec file {{}} {end}"
                peers.append(measure(f"`find -exec file {{}} {end}`", command, top, "BuildID"))
        show(f"Finding the ELF files and build IDs among {count:,} files", [whole], peers)


def bench_store_publish(folder: Path) -> None:
    top = make_tree(folder, 2000)
    publish = "gdbext symbols publish tree --to store"

    def empty_store() -> None:
        shutil.rmtree(top / "store", ignore_errors=True)

    names = "find tree -type f -exec file {} + | grep ELF | cut -d: -f1"
    copy = f"mkdir store; {names} | xargs cp -t store"
    peer = measure("`find`, `file` and `cp`", copy, top, before=empty_store)
    first = measure("`gdbext symbols publish`", publish, top, "Published 500", empty_store)
    again = measure("the same, unchanged", publish, top, "500 already there")
    show("Publishing the 500 ELF files among 2,000", [first, again], [peer])
