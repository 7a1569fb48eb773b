"""The programs of tests/c, linked with the engine under the sanitizers."""

import fcntl
import os
from concurrent.futures import ThreadPoolExecutor

from support.tools import ROOT, run

FLAGS = ["-std=gnu11", "-D_GNU_SOURCE", f"-I{ROOT}/csrc", "-g1", "-pthread"]
FLAGS += ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
LIBRARIES = ["-ldw", "-lelf", "-lzstd", "-llz4", "-llzma", "-ldeflate", "-lz", "-lmd", "-liberty"]
NOT_ENGINE = ("binding", "fetcher", "runtime")


def c_program(folder, name):
    """Build tests/c/NAME.c in a folder that all test processes share."""

    def compiled(source):
        output = folder / f"{source.parent.name}-{source.stem}.o"
        if not output.exists():
            run("gcc", *FLAGS, "-c", source, "-o", output)
        return output

    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / name).exists():
            sources = [c for c in ROOT.glob("csrc/*/*.c") if c.parent.name not in NOT_ENGINE]
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                objects = list(pool.map(compiled, sources))
            run(
                "gcc", *FLAGS, ROOT / f"tests/c/{name}.c", *objects, *LIBRARIES, "-o", folder / name
            )
    return folder / name
