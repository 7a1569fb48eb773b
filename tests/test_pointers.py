"""The pointer behind a bad access or call is named, or else nothing is claimed of it."""

import json
import random
import shutil
from pathlib import Path

import pytest

from support import crashpad
from support.builds import under_handler
from support.cores import crash
from support.corpus import AARCH64_ROOT
from support.damage import place_of
from support.dereferences import judge, tally
from support.tools import PROGRAMS, gdb, gdbext, report, run, shell

SOURCE = "pointers.cc"
GCC, CLANG = "g++ -std=c++17 -w -O2", "clang++ -std=c++17 -w -O2"
AARCH64 = "aarch64-linux-gnu-" + GCC
ACCOUNT = "order->customer->account"
TEXT = '0x646e692f20544547, the text "GET /ind"'
NULL, BAD, CALL = "null-dereference", "bad-access", "bad-call"
CHAIN = f"read of {ACCOUNT}->limits: {ACCOUNT} is null"

# How the program dies: the kind, and how the report's second line starts.
NAMED = {
    "chain": (NULL, CHAIN),
    "chain-passed-on": (NULL, CHAIN),
    "text": (BAD, f"read of {ACCOUNT}->limits: {ACCOUNT} is {TEXT}"),
    "wild": (BAD, f"read of {ACCOUNT}->limits: {ACCOUNT} is 0x7e0000001000"),
    "store": (NULL, f"write to {ACCOUNT}->balance: {ACCOUNT} is null"),
    "unique": (NULL, "read of order.deposit->limits: order.deposit is null"),
    "shared": (NULL, "read of order->shared->single: order->shared is null"),
    "element": (NULL, "read of order->payers[i]->balance: order->payers[i] is null"),
    "last": (NULL, "read of order->payers.back()->balance: order->payers.back() is null"),
    "tuple": (NULL, "read of std::get<1>(both)->balance: std::get<1>(both) is null"),
    "inlined": (NULL, f"read of {ACCOUNT}->balance: {ACCOUNT} is null"),
    "spilled": (NULL, f"read of {ACCOUNT}->balance: {ACCOUNT} is null"),
    "size": (NULL, "read of *numbers: numbers is null"),
    "global": (NULL, "read of current->limits: current is null"),
    "far": (NULL, "read of connections[i]->fd: connections[i] is null"),
    "far-alone": (NULL, "read of connection->fd: connection is null"),
    "container": (NULL, "read of 8 bytes: head is null"),
    "result": (NULL, "read of find_account(...)->balance: find_account(...) is null"),
    "index": (BAD, "read of values[i]: the index i is 68719476736"),
    "global-index": (BAD, "read of counts[i]: the index i is 68719476736"),
    "length": (NULL, "read of *account->owner in strlen: account->owner is null"),
    "length-wild": (BAD, "read of *account->owner in strlen: account->owner is 0x7e0000001000"),
    "copy-from": (NULL, "read of *from->owner in memcpy: from->owner is null"),
    "copy-to": (NULL, "write to *to->owner in memcpy: to->owner is null"),
    "lock": (NULL, "read of person->account->lock in pthread_mutex_lock: person->account is null"),
    "print": (NULL, "read of *account->owner in puts: account->owner is null"),
    "callback": (CALL, "call through order->on_paid, which is null"),
    "callback-text": (CALL, f"call through order->on_paid, which is {TEXT}"),
    "method": (NULL, "virtual call on listener, which is null"),
    "method-text": (BAD, f"virtual call on listener, whose vtable pointer is {TEXT}"),
    # The member no longer holds the pointer.
    "replaced": (NULL, "read of old->balance: old is null"),
}
# Two members of a union fit; the string is good but has no end; the callee jumped on.
UNNAMED = ("union", "length-overrun", "relayed")
WITHOUT_DWARF = {
    "far": (NULL, "read of 4 bytes: the pointer is null"),
    "far-alone": (NULL, "read of 4 bytes: the pointer is null"),
    "container": (NULL, "read of 8 bytes: the pointer is null"),
    "wild": (BAD, "read of 8 bytes\n"),
    "index": (BAD, "read of 8 bytes: the index is 68719476736"),
    "method-text": (BAD, f"read of 8 bytes: the pointer is {TEXT}"),
    "copy-to": (NULL, "write in memcpy: the pointer is null"),
}
SOME = ("chain", "element", "spilled", "global", "length", "callback", "method-text")
DEBUG_FORMATS = {
    "DWARF 4, compressed": f"{GCC} -gdwarf-4 -gz app.cc -o app",
    "split, in a package": f"{GCC} -gdwarf-4 -gsplit-dwarf app.cc -o app; dwp -e app; rm *.dwo",
    "split DWARF 5": f"{GCC} -g -gsplit-dwarf app.cc -o app",
    "clang, split": f"{CLANG} -gdwarf-5 -gsplit-dwarf -c app.cc; g++ app.o -o app",
    "dwz": f"{GCC} -g app.cc -o app; cp app twin; dwz -m $PWD/common app twin",
    "LTO, at a fixed address": f"{GCC} -g -flto -fno-pie -no-pie app.cc -o app",
}


def check(dump, truth, *options):
    kind, sentence = truth
    first, rest = gdbext("report", *options, dump).stdout.split("\n", 1)
    assert first.endswith(kind.replace("-", " "))
    assert rest.lstrip().startswith(sentence), rest


def cause(found):
    return {key: found["crash"].get(key) for key in ("kind", "access", "pointer")}


@pytest.mark.parametrize("compiler", [GCC, CLANG, AARCH64])
def test_names(builds, compiler):
    options = ("--sysroot", AARCH64_ROOT) if compiler == AARCH64 else ()
    for how, truth in NAMED.items():
        # Without libc's symbols, nothing shows that puts gave strlen its own argument.
        if (how, compiler) != ("print", AARCH64):
            check(builds.core(SOURCE, compiler, how), truth, *options)
    for how in UNNAMED:
        assert "expression" not in builds.report(SOURCE, compiler, how)["crash"].get("pointer", {})


@pytest.mark.parametrize(
    ("compiler", "writes", "reads"),
    [
        ("gcc -O2", "stosb stosq movs-to", "movs-from cmps scas lods"),
        ("gcc -O2", "fisttp fstp fnstcw stmxcsr pextrw", "fld fiadd ldmxcsr"),
        ("gcc -O2", "setne cmpxchg cmpxchg16b shl rol", "imul test"),
        ("aarch64-linux-gnu-gcc -O2", "ldadd swp cas stlr st1", "ldapr ldaxr"),
    ],
)
def test_reads_and_writes(builds, compiler, writes, reads):
    truth = dict.fromkeys(writes.split(), "write") | dict.fromkeys(reads.split(), "read")
    if "pextrw" in truth and "avx512bw" in Path("/proc/cpuinfo").read_text():
        truth |= {"masked-store": "write", "masked-load": "read"}
    found = {how: builds.report("accesses.c", compiler, how)["crash"] for how in truth}
    assert {how: each["access"]["type"] for how, each in found.items()} == truth


@pytest.mark.parametrize("compiler", ["gcc -O0", "gcc -O2"])
@pytest.mark.parametrize("masked", ["", "-AVX512VL,-AVX512F", "-AVX512VL,-AVX512F,-AVX2"])
def test_an_argument_is_not_what_libc_made_of_it(builds, tmp_path, compiler, masked):
    program = builds.program("accesses.c", compiler)
    tuned = ("env", f"GLIBC_TUNABLES=glibc.cpu.hwcaps={masked}", program)
    for how, name, value in [
        ("copy-to", "to", "0x0"),
        ("copy-to", "to", "0x123456789008"),
        ("copy-from", "from", "0x123456789008"),
        ("copy-text", "from", "0x123456789ffb"),
        ("compare", "right", "0x0"),
        ("length", "text", "0x123456789ffb"),
    ]:
        found = report(crash(tmp_path, *tuned, how, value))["crash"]
        pointer = found.get("pointer", {})
        if (
            "expression" in pointer
            or compiler == "gcc -O0"
            or (how == "compare" and "AVX2" not in masked)
        ):
            assert (pointer["expression"], pointer["value"]) == (name, value)
        assert found["access"].get("expression", f"*{name}") == f"*{name}"


@pytest.mark.parametrize("compiler", ["gcc -O2", "aarch64-linux-gnu-gcc -O2"])
def test_what_is_not_blamed(builds, compiler):
    delegated, cell, bits = (
        builds.report("accesses.c", compiler, how)["crash"] for how in ("delegated", "cell", "bits")
    )
    assert delegated["access"]["expression"] == "link->on_done"
    assert delegated["pointer"] == {"value": "0x0"}
    assert cell["kind"] == NULL
    assert cell.get("pointer", {"value": "0x0"})["value"] == "0x0"
    assert bits["pointer"]["expression"] == "link->next"
    assert "expression" not in bits["access"]


def test_fields_and_whose_names_they_are(builds, tmp_path):
    core = builds.core(SOURCE, GCC, "inlined")
    found = report(core)
    assert found["crash"]["message"] == "address 0x0 is in the null page"
    assert cause(found) == {
        "kind": NULL,
        "access": {"type": "read", "size": 8, "expression": f"{ACCOUNT}->balance"},
        "pointer": {"value": "0x0", "expression": ACCOUNT, "function": "inlined"},
    }
    (tmp_path / "saved.json").write_text(json.dumps(found))
    check(tmp_path / "saved.json", NAMED["inlined"])
    assert f"{ACCOUNT} is null" in gdbext("triage", core, status=None).stdout
    inner = builds.report(SOURCE, CLANG, "inner")["crash"]["pointer"]
    assert (inner["expression"], inner["function"]) == ("account", "limit_of(Person const*)")


@pytest.mark.parametrize("commands", DEBUG_FORMATS.values(), ids=DEBUG_FORMATS)
def test_debug_formats(tmp_path, commands):
    shutil.copy(PROGRAMS / "report" / SOURCE, tmp_path / "app.cc")
    shell(commands, tmp_path)
    for how in SOME:
        check(crash(tmp_path, "./app", how), NAMED[how])


def test_without_dwarf(builds, tmp_path):
    run("strip", builds.program(SOURCE, GCC), "-o", tmp_path / "app")
    for how, truth in WITHOUT_DWARF.items():
        check(crash(tmp_path, "./app", how), truth)


@pytest.mark.parametrize("how", ["chain", "length", "lock", "callback", "method-text", "index"])
def test_every_kind_of_dump(builds, tmp_path, how):
    program, core = builds.program(SOURCE, GCC), builds.core(SOURCE, GCC, how)
    gdbext("slim", core, "-o", tmp_path / "slim")
    assert cause(report(tmp_path / "slim")) == cause(report(core))
    # These keep none of the heap, so nothing shows that the callee did not jump on.
    hedged = {"callback": (CALL, "call through order->on_paid, which led to null")}
    check(under_handler(tmp_path, program, how)[1], hedged.get(how, NAMED[how]))
    check(crashpad.crash(tmp_path / "database", program, how), hedged.get(how, NAMED[how]))
    assert NAMED[how][1] in gdb("run", "crash-report", arguments=("--args", program, how)).stdout


def test_a_slim_core_names_the_argument_without_libc(builds, tmp_path):
    gdbext("slim", builds.core(SOURCE, GCC, "print"), "-o", tmp_path / "slim")
    symbols = ("--sysroot", tmp_path, "--symbols", builds.program(SOURCE, GCC))
    check(tmp_path / "slim", NAMED["print"], *symbols)


@pytest.mark.parametrize("strip", [False, True])
def test_only_the_first_report_loads_the_disassembler(builds, tmp_path, strip):
    run("objcopy", *["--strip-all"] * strip, builds.program(SOURCE, GCC), tmp_path / "app")
    core = crash(tmp_path, "./app", "length")
    cold, warm = (gdbext("report", core, env={"LD_DEBUG": "files"}) for _ in range(2))
    assert cold.stdout == warm.stdout
    assert ("capstone" in cold.stderr, "capstone" in warm.stderr) == (True, False)


@pytest.mark.parametrize("compiler", [GCC, CLANG])
def test_damaged_dwarf_under_the_sanitizers(builds, c_test, tmp_path, compiler):
    program, choices = tmp_path / "app", random.Random(1)
    shutil.copy(builds.program(SOURCE, compiler), program)
    cores = [crash(tmp_path, "./app", how).rename(tmp_path / how) for how in SOME]
    whole = program.read_bytes()
    for name in [".debug_info", ".debug_loclists", ".debug_abbrev", ".text"] * 5:
        program.write_bytes(whole)
        start, size = place_of(program, name)
        damaged = bytearray(whole)
        for _ in range(size // choices.choice([30, 300, 3000]) + 1):
            damaged[start + choices.randrange(size)] = choices.randrange(256)
        program.write_bytes(damaged)
        done = run(c_test("whole_reports"), tmp_path / "cache", tmp_path / "none", *cores)
        assert len(done.stdout.split()) == len(cores)


def test_gdb_agrees_with_the_names_in_a_running_program(tmp_path):
    source = PROGRAMS / "report" / "pointer_workload.c"
    run("gcc", "-O2", "-g", source, "-lm", "-o", tmp_path / "app")
    counts = tally(judge(tmp_path, (tmp_path / "app",), count=100, seed=1))
    assert counts["contradicted"] == 0
    assert counts["confirmed"] >= 60
    assert counts["unnamed"] <= 30
