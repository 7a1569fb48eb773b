"""Stacks of a real, optimised and stripped program, stopped at arbitrary instructions."""

import re
import shutil

import pytest

from support.cores import crash
from support.stacks import hide_call_frame_information, physical_addresses
from support.tools import PROGRAMS, functions, report, run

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


def odd_stack(folder, how, *flags):
    source = PROGRAMS / "report" / "odd_stacks.c"
    run("gcc", "-g", "-O2", "-fno-optimize-sibling-calls", *flags, source, "-o", folder / "app")
    return crash(folder, "./app", how)


def test_generated_code_is_followed_to_its_return(tmp_path):
    thread = report(odd_stack(tmp_path, "generated"))["threads"][0]
    assert functions(thread)[:5] == ["fault", None, None, None, "main"]
    assert not any(frame.get("after_gap") for frame in thread["frames"])


def test_generated_frames_that_cannot_be_verified_leave_a_gap(tmp_path):
    frames = report(odd_stack(tmp_path, "generated-endless"))["threads"][0]["frames"]
    assert [frame["function"] for frame in frames[:3]] == ["fault", None, "main"]
    assert frames[2]["after_gap"]


@pytest.mark.parametrize("how", ["saved-trace", "realigned"])
def test_a_copy_of_a_return_address_is_no_frame(tmp_path, how):
    core = odd_stack(tmp_path, how, "-s")
    truth = physical_addresses(report(core)["threads"][0])
    hide_call_frame_information(tmp_path / "app")
    assert physical_addresses(report(core)["threads"][0]) == truth


def test_a_function_pointer_does_not_end_a_dead_chain(tmp_path):
    core = odd_stack(tmp_path, "function-pointer")
    truth = physical_addresses(report(core)["threads"][0])
    hide_call_frame_information(tmp_path / "app")
    assert physical_addresses(report(core)["threads"][0]) == truth


def test_a_circle_of_frames_is_listed_once(tmp_path):
    thread = report(odd_stack(tmp_path, "circle"))["threads"][0]
    assert thread["stop"] == "loop"
    assert len(physical_addresses(thread)) < 10


def test_rules_are_found_in_the_layout_of_gold(tmp_path):
    frames = report(odd_stack(tmp_path, "realigned", "-fuse-ld=gold"))["threads"][0]["frames"]
    assert {frame["trust"] for frame in frames[1:]} == {"cfi"}
