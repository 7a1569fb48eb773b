"""Prints every thread's frames with drgn, as a peer for the benchmarks."""

import contextlib
import sys

import drgn

program = drgn.Program()
program.set_core_dump(sys.argv[1])
with contextlib.suppress(drgn.MissingDebugInfoError):
    program.load_default_debug_info()
for thread in program.threads():
    print(thread.stack_trace())
