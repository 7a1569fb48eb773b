"""Run in gdb: makes 1,000 reports from the lines of ./arguments, and prints what gdb holds."""

import ctypes
import gc
import itertools
import json
import os
import sys
from pathlib import Path

import gdb


class MallocInfo(ctypes.Structure):
    _fields_ = (
        ("arenas", ctypes.c_size_t * 4),
        ("hblkhd", ctypes.c_size_t),
        ("unused", ctypes.c_size_t * 2),
        ("uordblks", ctypes.c_size_t),
        ("free", ctypes.c_size_t * 2),
    )


mallinfo2 = ctypes.CDLL(None).mallinfo2
mallinfo2.restype = MallocInfo


def holdings():
    sys._clear_type_cache()
    gc.collect()
    heap = mallinfo2()
    return {
        "bytes": heap.uordblks + heap.hblkhd,
        "objects": sys.getallocatedblocks(),
        "descriptors": len(os.listdir("/proc/self/fd")),
        "mapped files": Path("/proc/self/maps").read_text().count(" /"),
    }


def run(lines):
    failures = 0
    for line in lines:
        try:
            gdb.execute(f"crash-report {line}", to_string=True)
        except gdb.error:
            failures += 1
    return failures


lines = Path("arguments").read_text().splitlines()
run(lines * 3)  # imports, and what is kept on purpose
holdings()
before = holdings()
failures = run(itertools.islice(itertools.cycle(lines), 1000))
growth = {name: amount - before[name] for name, amount in holdings().items()}
Path("result").write_text(json.dumps({"failures": failures, **growth}))
