"""Go's runtime fakes calls, switches stacks, and ends every crash in the same abort."""

import pytest

from support.cores import crash
from support.tools import PROGRAMS, functions, gdbext, report, run


def build(folder, *options):
    env = {"GOCACHE": folder / "cache", "GOPROXY": "off"}
    run("go", "build", *options, "-o", folder / "app", PROGRAMS / "report" / "panics.go", env=env)
    return folder / "app"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build(tmp_path_factory.mktemp("go"))


def test_a_stripped_program_finds_its_symbols(tmp_path):
    program = build(tmp_path, f"-ldflags=-B=0x{'5a' * 20}")
    gdbext("symbols", "strip", program, "--to", tmp_path / "store")
    core = crash(tmp_path, program, "nil", env={"GOTRACEBACK": "crash"})
    found = report(core, "--symbols", tmp_path / "store")
    assert found["modules"][0]["build_id"] == "5a" * 20
    assert found["fingerprint"]["title"] == "panic in main.read"


@pytest.mark.parametrize(("how", "function", "line"), [("nil", "read", 13), ("index", "pick", 18)])
def test_panic(program, tmp_path, how, function, line):
    found = report(crash(tmp_path, program, how, env={"GOTRACEBACK": "crash", "GOMAXPROCS": "4"}))
    assert found["fingerprint"]["title"] == f"panic in main.{function}"
    assert found["complete"]
    own = [frame for frame in found["threads"][0]["frames"] if frame["role"] == "user"]
    assert [frame["function"] for frame in own] == [f"main.{function}", "main.main"]
    assert (own[0]["line"], own[0]["trust"]) == (line, "cfi")

    for last in ("runtime.mcall", "runtime.clone"):
        threads = [thread for thread in found["threads"] if last in functions(thread)]
        assert {(functions(t)[-1], t["stop"]) for t in threads} == {(last, "outermost")}
