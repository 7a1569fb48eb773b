"""The system call, instruction set, check, block history, text or exit behind a crash."""

import json
import re
from pathlib import Path

import pytest

import gdbext as api
from support import crashpad
from support.builds import QEMU, under_handler
from support.cores import crash, kernel_writes_cores
from support.corpus import AARCH64_ROOT
from support.tools import PROGRAMS, gdbext, report

LIBCXX = "clang++ -stdlib=libc++"
RUNTIME = r"libstdc\+\+|libc\+\+|libgcc_s|libc\.so|libubsan"
ABORTS = "abort_on_error=1:disable_coredump=0"


def slimmed(core):
    gdbext("slim", core, "-o", core.parent / "slim")
    return core.parent / "slim"


def without_runtime(core, **options):
    kept = [m.files for m in api.report(core, **options).modules if not re.match(RUNTIME, m.name)]
    files = [file for each in kept for file in (each.executable, each.debug) if file]
    with api.Session(files, recorded_paths=False, system_debug="/none") as session:
        return session.report(core).crash


SOCKET = {"number": 41, "name": "socket"}


@pytest.mark.parametrize(
    ("compiler", "how", "kind", "call"),
    [
        ("gcc", "kill", "killed", SOCKET),
        ("gcc", "trap", "killed", SOCKET),
        ("gcc", "trap-raise", "killed", SOCKET),
        ("gcc", "trap-abort", "abort", SOCKET),
        ("gcc", "i386", "killed", {"number": 20, "name": "getpid", "abi": "i386"}),
        ("gcc", "x32", "killed", {"number": 39, "name": "getpid", "abi": "x32"}),
        ("gcc", "unassigned", "killed", {"number": 4000}),
        ("gcc", "sent", "killed", None),
        ("gcc -m32", "kill", "killed", {"number": 359, "name": "socket"}),
        ("gcc -m32", "trap-abort", "abort", {"number": 359, "name": "socket"}),
    ],
)
def test_the_call_that_seccomp_refused(builds, compiler, how, kind, call):
    core = builds.core("refused.c", compiler, how)
    found = report(core)["crash"]
    assert (found["kind"], found.get("system_call")) == (kind, call)
    assert ("seccomp" in found["message"]) == bool(call)
    assert (call or {}).get("name", "") in found["message"]
    assert report(slimmed(core))["crash"] == found


@pytest.mark.parametrize("name", ["SVE", "LSE", "DotProd", "I8MM", "none"])
def test_the_instruction_set_that_an_arm_processor_lacks(builds, tmp_path, name):
    program = builds.program("extensions.c", "aarch64-linux-gnu-gcc")
    core = crash(tmp_path, program, name, emulator=(*QEMU, "-cpu", "cortex-a53"))
    found = report("--sysroot", AARCH64_ROOT, core)["crash"]
    assert found["kind"] == "illegal-instruction"
    expected = None if name == "none" else {"name": name, "missing": True}
    assert found.get("instruction_set") == expected


@pytest.mark.parametrize("name", ["AVX", "AVX2", "AVX-512", "FMA", "BMI2", "SSE4.2", "none"])
@pytest.mark.parametrize(("compiler", "qemu"), [("gcc", "x86_64"), ("gcc -m32", "i386")])
def test_without_xcr0_the_set_is_only_named(builds, tmp_path, compiler, qemu, name):
    program = builds.program("extensions.c", compiler)
    core = crash(tmp_path, program, name, emulator=(f"qemu-{qemu}", "-cpu", "core2duo"))
    found = report("--exe", program, core)["crash"]
    assert found.get("instruction_set") == (None if name == "none" else {"name": name})
    assert "lacks" not in found["message"]


def test_xcr0_shows_whether_the_processor_has_amx(builds, tmp_path):
    """One that has it refuses it too, since the program has not asked the kernel for it."""
    lacks = "amx_tile" not in Path("/proc/cpuinfo").read_text()
    core = builds.core("extensions.c", "gcc", "AMX")
    _, dump = under_handler(tmp_path, builds.program("extensions.c", "gcc"), "AMX")
    whole, slim, handled = (api.report(each).crash for each in (core, slimmed(core), dump))
    assert handled.instruction_set == ("AMX", lacks)
    assert whole.instruction_set == slim.instruction_set == ("AMX", lacks and kernel_writes_cores())


CHECKS = ["add overflow", "mul overflow", "divrem overflow", "out of bounds"]
CHECKS += ["shift out of bounds", "type mismatch", "builtin unreachable"]
TRAPPING = "clang -O1 -fsanitize=undefined -fsanitize-trap=undefined"


@pytest.mark.parametrize(
    ("compiler", "kind"),
    [
        (TRAPPING, "trap"),
        (f"{TRAPPING} -m32", "trap"),
        (f"{TRAPPING} --target=aarch64-linux-gnu", "trap"),
        ("gcc -fsanitize=undefined -fno-sanitize-recover", "abort"),
        ("gcc -fsanitize=undefined", "abort"),
        ("clang -fsanitize=undefined -fno-sanitize-recover=all", "abort"),
        ("clang -fsanitize=undefined", "abort"),
        (
            "clang -fsanitize=undefined -fno-sanitize-recover=all -fsanitize-minimal-runtime",
            "abort",
        ),
    ],
)
def test_the_check_of_ubsan(builds, tmp_path_factory, compiler, kind):
    program, is_arm = builds.program("undefined.c", compiler), "aarch64" in compiler
    options = {"env": {"UBSAN_OPTIONS": f"{ABORTS}:halt_on_error=1:symbolize=0"}}
    found = {}
    # The minimal runtime returns from that handler.
    checks = [each for each in CHECKS if "minimal" not in compiler or "unreachable" not in each]
    for check in [*checks, "none"]:
        folder = tmp_path_factory.mktemp("check")
        core = crash(folder, program, check, emulator=QEMU if is_arm else (), **options)
        each = api.report(core, sysroot=AARCH64_ROOT if is_arm else None).crash
        found[check] = (each.kind, each.check)
        assert not each.check or each.message == f"UndefinedBehaviorSanitizer: {check}"
    assert found == {**{check: (kind, check) for check in checks}, "none": ("trap", None)}


def test_the_check_needs_no_file_of_libubsan(builds):
    compiler = "gcc -fsanitize=undefined -fno-sanitize-recover"
    core = builds.core("undefined.c", compiler, "out of bounds", env={"UBSAN_OPTIONS": ABORTS})
    assert without_runtime(core).check == "out of bounds"


def line_of(mark):
    lines = (PROGRAMS / "report/block_history.c").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if f"/* {mark} */" in line)


def check_history(found, is_freed=True):
    def own(event):
        return [f for f in event["frames"] if (f["file"] or "").endswith("block_history.c")]

    made = own(found["allocated"])
    assert found["allocated"]["thread"] == "T1"
    assert [frame["function"] for frame in made] == ["make_block", "produce"]
    assert made[0]["line"] == line_of("allocates")
    assert ("freed" in found) == is_freed
    if is_freed:
        freed = own(found["freed"])
        assert [frame["function"] for frame in freed] == [*["release"] * 3, "main"]
        assert (found["freed"]["thread"], freed[0]["line"]) == ("T0", line_of("frees"))


@pytest.mark.parametrize(
    ("compiler", "how", "options"),
    [
        ("gcc", "freed", "symbolize=1:color=always"),
        ("gcc -m32", "twice", "symbolize=0"),
        ("clang", "freed", "symbolize=0"),
        ("clang", "overflow", "symbolize=1"),
    ],
)
def test_where_asans_block_was_allocated_and_freed(builds, compiler, how, options):
    env = {"ASAN_OPTIONS": f"{ABORTS}:{options}"}
    core = builds.core("block_history.c", f"{compiler} -fsanitize=address", how, env=env)
    found, slim = report(core), slimmed(core)
    core.unlink()
    check_history(found["crash"], how != "overflow")
    assert report(slim)["crash"] == found["crash"]
    text = gdbext("report", slim).stdout
    assert re.search(r"\(crashed\).*block was allocated.*make_block", text, re.DOTALL)
    saved = slim.with_suffix(".json")
    saved.write_text(json.dumps(found))
    assert report(saved)["crash"] == found["crash"]


@pytest.mark.parametrize("how", ["freed", "global"])
def test_the_handler_keeps_asans_stacks_and_no_data(builds, tmp_path, how):
    program = builds.program("block_history.c", "gcc -fsanitize=address")
    _, dump = under_handler(tmp_path, program, how, env={"ASAN_OPTIONS": "abort_on_error=1"})
    found = report(dump)["crash"]
    if how == "freed":
        check_history(found)
    else:
        assert "global-buffer-overflow" in found["message"]
        assert "allocated" not in found
    assert b"secret-in" not in dump.read_bytes()
    assert b"Shadow bytes" not in dump.read_bytes()


ERRORS = """wrapper shared fallback-own fallback-base coded boosted boosted-wrapper virtual-base
    overrides-system system own-filesystem ios future regex nested""".split()  # noqa: SIM905
# Their names or texts are constants in the library's file.
LIBRARY_ERRORS = ["filesystem", "function", "optional", "variant", "any"]


def has_text(found, text):
    return found.message == text or found.message.endswith(f": {text}")


@pytest.mark.parametrize(
    "compiler",
    ["g++ -O0", "g++ -O2 -m32", f"{LIBCXX} -O0", f"{LIBCXX} -O2", "aarch64-linux-gnu-g++ -O2"],
)
def test_the_text_is_the_one_that_what_gave_the_program(builds, compiler):
    sysroot = AARCH64_ROOT if compiler.startswith("aarch64") else None
    wrong = []
    for how in ERRORS + LIBRARY_ERRORS:
        core = builds.core("wrapped_errors.cc", f"{compiler} -std=c++17", how)
        text = (core.parent / "what").read_text()
        found = [api.report(core, sysroot=sysroot).crash]
        if how in ERRORS:
            found.append(without_runtime(core, sysroot=sysroot))
        wrong += [
            (how, each.message) for each in found if not each.message or not has_text(each, text)
        ]
    assert not wrong


@pytest.mark.parametrize("compiler", ["g++ -O0", f"{LIBCXX} -O2"])
@pytest.mark.parametrize("how", ["wrapper", "filesystem", "own-filesystem"])
def test_the_handlers_dump_and_its_slim_core_have_that_text(builds, tmp_path, compiler, how):
    program = builds.program("wrapped_errors.cc", f"{compiler} -std=c++17")
    _, dump = under_handler(tmp_path, program, how)
    text = (tmp_path / "what").read_text()
    assert has_text(api.report(dump).crash, text)
    assert has_text(api.report(slimmed(dump)).crash, text)


@pytest.mark.parametrize("compiler", ["g++ -O2", "g++ -O0 -m32", "aarch64-linux-gnu-g++ -O2"])
@pytest.mark.parametrize(
    ("how", "function"),
    [("exit", "exit"), ("return", "exit"), ("quick_exit", "quick_exit"), ("running", None)],
)
def test_another_thread_is_in_exit(builds, compiler, how, function):
    core = builds.core("exiting.cc", compiler, how)
    sysroot = AARCH64_ROOT if compiler.startswith("aarch64") else None
    found = api.report(core, sysroot=sysroot)
    expected = (found.threads[1].tid, function) if function else None
    assert found.crash.exiting == expected
    assert without_runtime(core, sysroot=sysroot).exiting == expected


def test_a_constructor_before_main_is_no_exit(builds):
    core = builds.core("exiting.cc", "g++ -O2", "return", env={"CRASH_BEFORE_MAIN": "1"})
    assert without_runtime(core).exiting is None


def test_the_exit_has_a_line_in_the_report_and_in_triage(builds, tmp_path):
    _, dump = under_handler(tmp_path, builds.program("exiting.cc", "g++ -O2"), "return")
    assert re.search(
        r"^  another thread, \d+, is in exit\(\)$", gdbext("report", dump).stdout, re.M
    )
    assert "another thread is in exit()" in gdbext("triage", dump, status=None).stdout


@pytest.mark.parametrize(
    ("source", "compiler", "how", "field", "expected"),
    [
        ("refused.c", "gcc", "trap", "system_call", SOCKET),
        ("extensions.c", "gcc", "AMX", "instruction_set", {"name": "AMX"}),
        ("undefined.c", TRAPPING, "out of bounds", "check", "out of bounds"),
    ],
)
def test_a_minidump_tells_what_its_registers_and_code_show(
    builds, tmp_path, source, compiler, how, field, expected
):
    program = builds.program(source, compiler)
    dump = crashpad.crash(tmp_path / "database", program, how)
    assert report("--exe", program, dump)["crash"][field] == expected
    gdbext("slim", "--exe", program, dump, "-o", tmp_path / "slim")
    assert report("--exe", program, tmp_path / "slim")["crash"][field] == expected
