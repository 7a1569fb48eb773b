"""What is said of an abort follows from the dump."""

import shutil

import pytest

from support.builds import under_handler
from support.tools import gdbext, report, run

LIBCXX = "clang++ -stdlib=libc++"
CXX_BUILDS = [
    "g++ -O0",
    "g++ -O2 -static",
    "g++ -O0 -m32",
    "clang++ -O0 -fno-pie -no-pie",
    f"{LIBCXX} -O0",
    f"{LIBCXX} -O2",
    "aarch64-linux-gnu-g++ -O0 -mbranch-protection=standard",
]
THROWN = {
    "short-member": "Member: no table",
    "long-member": "Member: a text too long to lie within the string",
    "second-base": "SecondBase: in an array",
    "literal": "Literal: a literal",
    "forwarding": "Forwarding: the base's",
    "computed": "Computed",
    "rethrow": "std::invalid_argument: handled long ago",
    "noexcept": "std::invalid_argument: handled long ago",
    "noexcept-in-catch": "std::invalid_argument: handled long ago",
}
HANDLING = "std::terminate was called while a catch block was handling " + THROWN["rethrow"]
SANITIZED = dict.fromkeys(["ASAN_OPTIONS", "UBSAN_OPTIONS"], "abort_on_error=1:disable_coredump=0")


def cause(found):
    return found["crash"]["kind"], found["crash"]["message"]


@pytest.mark.parametrize("compiler", CXX_BUILDS)
def test_an_exceptions_text_is_what_its_own_what_returns(builds, compiler):
    found = {how: cause(builds.report("last_words.cc", compiler, how)) for how in THROWN}
    assert found == {how: ("uncaught-exception", text) for how, text in THROWN.items()}


@pytest.mark.parametrize("compiler", CXX_BUILDS)
def test_a_rethrow_of_nothing_is_no_exception(builds, compiler):
    kind, message = cause(builds.report("last_words.cc", compiler, "nothing"))
    assert kind == "abort"
    assert message.startswith("`throw;`")


@pytest.mark.parametrize(
    ("how", "in_lines"),
    [
        ("long-member", "Member"),
        ("rethrow", THROWN["rethrow"]),
        ("nothing", "`throw;` ran while no exception was being handled"),
    ],
)
def test_the_handler_prints_no_text_of_a_base_class(builds, tmp_path, how, in_lines):
    log, dump = under_handler(tmp_path, builds.program("last_words.cc", "g++ -O0"), how)
    assert report(log)["crash"]["message"] == in_lines
    assert report(dump)["crash"]["message"] == THROWN.get(how, in_lines)


@pytest.mark.parametrize("compiler", CXX_BUILDS)
def test_a_caught_exception_is_not_called_uncaught(builds, compiler):
    assert cause(builds.report("last_words.cc", compiler, "joinable")) == ("abort", HANDLING)


def test_nor_is_it_by_the_handler(builds, tmp_path):
    for each in under_handler(tmp_path, builds.program("last_words.cc", "g++ -O0"), "joinable"):
        assert cause(report(each)) == ("abort", HANDLING)


@pytest.mark.parametrize("compiler", ["g++ -O0", "clang++ -O2 -s"])
def test_caught_and_uncaught_differ_without_the_runtimes_files(builds, tmp_path, compiler):
    program = builds.program("last_words.cc", compiler)
    kinds = {"joinable": "abort", "noexcept": "uncaught-exception", "rethrow": "uncaught-exception"}
    for how, kind in kinds.items():
        core = builds.core("last_words.cc", compiler, how)
        for options in ((), ("--sysroot", tmp_path, "--exe", program)):
            found, message = cause(report(*options, core))
            assert (found, "was handling" in message) == (kind, kind == "abort")


def test_without_the_callers_file_both_explanations_are_given(builds, tmp_path):
    program = shutil.copy(builds.program("last_words.cc", "g++ -O0"), tmp_path / "gone")
    _, dump = under_handler(tmp_path, program, "joinable")
    program.unlink()
    kind, message = cause(report(dump))
    assert kind == "abort"
    assert "either within a catch block" in message


@pytest.mark.parametrize("compiler", ["g++ -O0", "clang++ -O2"])
@pytest.mark.parametrize("how", ["Virtual", "Second", "Member", "Own", "Context"])
def test_the_handler_keeps_an_exceptions_text_and_no_other_data(builds, tmp_path, compiler, how):
    log, dump = under_handler(tmp_path, builds.program("mixed_bases.cc", compiler), how)
    gdbext("slim", dump, "-o", tmp_path / "slim")
    text = how if how == "Context" else f"{how}: refused"
    assert report(dump)["crash"]["message"] == report(tmp_path / "slim")["crash"]["message"] == text
    assert report(log)["crash"]["message"] == (how if how == "Own" else text)
    assert b"Z" * 8 not in dump.read_bytes() + log.read_bytes()


def test_the_handlers_dump_has_the_sanitizers_finding(builds, tmp_path):
    program = builds.program("sanitized.c", "gcc -fsanitize=address")
    _, dump = under_handler(tmp_path, program, "freed", env={"ASAN_OPTIONS": "abort_on_error=1"})
    assert report(dump)["crash"]["message"].startswith("AddressSanitizer: heap-use-after-free")


def test_an_assertion_in_the_programs_malloc_is_an_assertion(builds):
    kind, message = cause(builds.report("last_words.cc", "g++ -O0", "own-malloc"))
    assert kind == "assertion"
    assert "malloc.c:3:" in message


@pytest.mark.parametrize(
    ("words", "kind"),
    [
        ("app: malloc.c:2379: sysmalloc: Assertion `old_top' failed.", "heap-corruption"),
        ("Fatal glibc error: malloc.c:2599 (sysmalloc): assertion failed: top", "heap-corruption"),
        ("Fatal glibc error: malloc assertion failure in sysmalloc: top", "heap-corruption"),
        ("*** Error in `./app': free(): invalid pointer: 0x0000000001c ***", "heap-corruption"),
        ("malloc(): unsorted double linked list corrupted", "heap-corruption"),
        ("Fatal glibc error: tpp.c:83 (change): assertion failed: new_prio == -1", "assertion"),
        ("app: xmalloc.c:5: xmalloc: Zusicherung »size > 0« nicht erfüllt.", "assertion"),
        ('app: a.c:5: f: Assertion `!"stack smashing"\' failed.', "assertion"),
        ("*** buffer overflow detected ***: ./malloc-test terminated", "abort"),
        ("malloc(): Cannot allocate memory", "abort"),
    ],
)
def test_glibcs_words_decide_the_kind(tmp_path, words, kind):
    lines = [
        "crash SIGABRT signal=6 code=-6 pid=7 tid=7 sender=7",
        f"abort-message {words}",
        "#0 pc 0x401000 /nowhere/app+0x1000",
        "end frames=1 stop=outermost",
    ]
    log = tmp_path / "log"
    log.write_text("".join(f"gdbext/1[7]: {line}\n" for line in lines), encoding="utf-8")
    assert cause(report(log)) == (kind, words)


@pytest.mark.parametrize(
    "compiler", ["g++ -O0", "g++ -O2", "clang++ -O2", "g++ -O2 -m32", "aarch64-linux-gnu-g++ -O2"]
)
def test_an_assertion_of_libstdcxx_has_the_text_that_it_printed(builds, compiler):
    for how, condition in (("index", "__n < this->size()"), ("front", "!this->empty()")):
        kind, message = cause(
            builds.report("last_words.cc", f"{compiler} -D_GLIBCXX_ASSERTIONS", how)
        )
        assert kind == "assertion"
        assert message.endswith(f"Assertion '{condition}' failed.")
        assert "stl_vector.h:" in message


def test_checks_that_share_a_call_are_not_taken_for_each_other(builds):
    for how, other in (("index", "empty()"), ("front", "size()")):
        kind, message = cause(builds.report("last_words.cc", "g++ -Os -D_GLIBCXX_ASSERTIONS", how))
        assert kind == "assertion"
        assert other not in (message or "")


@pytest.mark.parametrize(
    ("compiler", "how", "finding"),
    [
        ("gcc -fsanitize=address", "overflow", "AddressSanitizer: heap-buffer-overflow on address"),
        ("clang -fsanitize=address", "freed", "AddressSanitizer: heap-use-after-free on address"),
        (
            "gcc -fsanitize=undefined -fno-sanitize-recover",
            "add",
            "UndefinedBehaviorSanitizer: add overflow",
        ),
    ],
)
def test_a_sanitizers_finding(builds, tmp_path, compiler, how, finding):
    core = builds.core("sanitized.c", compiler, how, env=SANITIZED)
    kind, message = cause(report(core))
    assert kind == "abort"
    assert message.startswith(finding)
    gdbext("slim", core, "-o", tmp_path / "slim")
    core.unlink()
    assert cause(report(tmp_path / "slim")) == (kind, message)


def test_the_finding_needs_no_file_of_the_sanitizers(builds, tmp_path):
    library = run("gcc", "-print-file-name=libasan.so").stdout.strip()
    name = run("objdump", "-p", library).stdout.split("SONAME")[1].split()[0]
    shutil.copy(library, tmp_path / name)
    run("strip", "-R", ".note.gnu.build-id", tmp_path / name)
    env = {**SANITIZED, "LD_LIBRARY_PATH": str(tmp_path)}
    core = builds.core("sanitized.c", "gcc -fsanitize=address", "freed", env=env)
    message = report(core)["crash"]["message"]
    core.unlink()
    assert message.startswith("AddressSanitizer: heap-use-after-free")


def test_a_finding_that_the_program_survived_is_not_the_cause(builds):
    env = {"ASAN_OPTIONS": "halt_on_error=0:disable_coredump=0"}
    compiler = "gcc -fsanitize=address -fsanitize-recover=address"
    assert cause(builds.report("sanitized.c", compiler, "survive", env=env)) == ("abort", None)
