"""side_by_side.py FOLDER DUMP...: takes each path of the engine that has threads, twice at once."""

import os
import runpy
import sys
from concurrent.futures import ThreadPoolExecutor

import gdbext
from gdbext import _native

del os.environ["LD_PRELOAD"]  # the download helper is linked with the sanitizer
folder, *dumps = sys.argv[1:]


def work(_):
    with gdbext.Session() as session:
        reports = [session.report(dump, full=True) for dump in dumps]
    os.close(_native.unpack(dumps[-1], None)[0])
    files = _native.find_elf_files(folder)
    return [(each.fingerprint.id, each.complete) for each in reports], len(files)


with ThreadPoolExecutor(2) as pool:
    first, second = pool.map(work, range(2))
assert first == second, (first, second)
print(_native.__file__, *(complete for _, complete in first[0]), first[1], flush=True)

os.environ["XDG_CACHE_HOME"] += "/cold"
sys.argv[1:] = ["triage", "--format=json", "--fail-on=none", *dumps]
runpy.run_module("gdbext", run_name="__main__")
