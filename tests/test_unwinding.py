"""Stacks of a real, optimised and stripped program, stopped at arbitrary instructions."""

import re
import shutil
import struct

import pytest

from support.cores import crash
from support.tools import report, run

PT_GNU_EH_FRAME = 0x6474E550
# Works until a timer, set to its argument in nanoseconds, sends a signal that leaves a core.
BUSY = """import ast, ctypes, json, os, re, signal, sys
timer = ctypes.c_void_p()
event = (ctypes.c_int * 16)(0, 0, signal.SIGXCPU, 0)
libc = ctypes.CDLL(None)
libc.timer_create(1, event, ctypes.byref(timer))
libc.timer_settime(timer, 0, (ctypes.c_long * 4)(0, 0, 0, int(sys.argv[1])), None)
while True:
    tree = ast.parse(open(os.__file__).read())
    sorted(re.findall(r"\\w+", json.dumps(ast.dump(tree))), key=str.lower)
    compile(tree, "os", "exec")
"""


def physical_addresses(thread):
    frames = [f for f in thread["frames"] if not f["inlined"] and f["trust"] != "tail-call"]
    addresses = []
    while frames:
        length = frames[0].get("cycle", 1)
        addresses += [int(frame["pc"], 16) for frame in frames[:length]] * frames[0]["repeat"]
        del frames[:length]
    return addresses


def hide_call_frame_information(program):
    image = bytearray(program.read_bytes().replace(b".eh_frame", b".xx_frame"))
    (table,), (count,) = struct.unpack_from("<Q", image, 32), struct.unpack_from("<H", image, 56)
    for entry in range(table, table + 56 * count, 56):
        if struct.unpack_from("<I", image, entry) == (PT_GNU_EH_FRAME,):
            struct.pack_into("<I", image, entry, 0)
    program.write_bytes(image)


@pytest.mark.parametrize("milliseconds", [3, 8, 14, 21, 29, 38])
def test_agrees_with_eu_stack_and_invents_nothing_without_cfi(tmp_path, milliseconds):
    program = shutil.copy("/usr/bin/python3", tmp_path / "python")
    core = crash(
        tmp_path, program, "-c", BUSY, milliseconds * 1_000_000, env={"PYTHONHOME": "/usr"}
    )
    listing = run("eu-stack", "-qn0", "--core", core, "-e", program).stdout
    truth = [int(address, 16) for address in re.findall(r"#\d+ +(0x\w+)", listing)]
    assert physical_addresses(report(core)["threads"][0]) == truth

    hide_call_frame_information(program)
    thread = report(core)["threads"][0]
    assert "scan" in {frame["trust"] for frame in thread["frames"]}
    remaining = iter(truth)
    assert all(address in remaining for address in physical_addresses(thread))
