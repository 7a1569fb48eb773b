"""The programs of tests/c and tests/fuzz, linked with the engine under the sanitizers."""

import fcntl
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support.tools import ROOT, run

FLAGS = ["-std=gnu11", "-D_GNU_SOURCE", f"-I{ROOT}/csrc", "-g1", "-pthread"]
MEMORY = ("gcc", "-fsanitize=address,undefined", "-fno-sanitize-recover=all")
MEMORY += ("--param=asan-use-after-return=0",)  # with it, gcc 14's builds die on the log corpus
THREADS = ("gcc", "-fsanitize=thread")
LIBRARIES = ["-ldw", "-lelf", "-llz4", "-llzma", "-lbz2", "-ldeflate", "-lz", "-lmd"]
LIBRARIES += ["-l:libzstd.a", "-liberty", "-linih", "-lisal", "-lseccomp"]
LIBRARIES += ["-Wl,--exclude-libs,libzstd.a"]  # or it cannot go into a shared object
CSRC = ROOT / "csrc"
NOT_ENGINE = ("binding", "fetcher", "preload")


def _is_fresh(output, inputs):
    try:
        return all(os.path.getmtime(name) < output.stat().st_mtime for name in inputs)
    except FileNotFoundError:
        return False


def _compiled(source, folder, compiler):
    output = folder / f"{source.parent.name}-{source.stem}.o"
    rule = output.with_suffix(".d")
    if not rule.exists() or not _is_fresh(output, rule.read_text().replace("\\\n", "").split()[1:]):
        run(*compiler, *FLAGS, "-MMD", "-c", source, "-o", output)
    return output


def link_with_engine(program, sources, compiler):
    """Build what changed. Programs in one folder share its objects, and so its `compiler`."""
    folder = Path(program).parent
    folder.mkdir(parents=True, exist_ok=True)
    engine = [c for c in CSRC.rglob("*.c") if c.relative_to(CSRC).parts[0] not in NOT_ENGINE]
    engine.remove(CSRC / "cli/main.c")
    with open(folder / "lock", "w") as lock, ThreadPoolExecutor(os.cpu_count()) as pool:
        fcntl.flock(lock, fcntl.LOCK_EX)
        objects = list(pool.map(lambda c: _compiled(c, folder, compiler), [*sources, *engine]))
        if not _is_fresh(program, objects):
            run(*compiler, *FLAGS, *objects, *LIBRARIES, "-o", program)
    return program


def c_program(folder, name, sources=None):
    """Build tests/c/NAME.c, or else `sources`, in a folder that all test processes share."""
    return link_with_engine(folder / name, sources or [ROOT / f"tests/c/{name}.c"], MEMORY)
