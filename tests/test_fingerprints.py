"""One bug keeps its id over builds and runs; different bugs get different ids."""

import itertools
import random
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import gdbext
from gdbext.noise import NO_NOISE, Noise, Patterns, load_noise
from gdbext.reports.evidence import refingerprint
from gdbext.triage.sample import fingerprint_of_sample, sample_of
from support import tools
from support.cores import crash
from support.shop import build_shop
from support.tools import PROGRAMS, conda_prefix, run, shell

SOURCES = PROGRAMS / "triage"
BUILDS = (
    "g++ -O0",
    "g++ -O2 -DSHIFTED -D_FORTIFY_SOURCE=2",
    "g++ -O3 -flto -static",
    "clang++ -O0 -DSHIFTED",
    "clang++ -O2 -flto",
)


def build_all(folder, commands):
    """Each command makes a program, which gets a name of its own."""
    programs = [folder / f"program{number}" for number in range(len(commands))]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda line, out: shell(f"{line} -g -o {out}", folder), commands, programs))
    return programs


def report_on(session, folder, *argv, **options):
    core = crash(folder, *argv, **options)
    report = session.report(core)
    core.unlink()
    return report


def the_one_id(reports):
    inputs = {report.fingerprint.inputs for report in reports}
    assert len(inputs) == 1, inputs
    return reports[0].fingerprint.id


def frames_hashed(report):
    return [line.split(":", 1)[1] for line in report.fingerprint.inputs if line.startswith("frame")]


def without_libc_symbols(monkeypatch, tmp_path):
    opener = gdbext.session._native.open_session
    monkeypatch.setattr(
        gdbext.session._native,
        "open_session",
        lambda **options: opener(**{**options, "system_debug": str(tmp_path / "none")}),
    )
    return gdbext.Session()


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    commands = [f"{build} -std=c++17 -pthread {SOURCES}/bugs.cc" for build in BUILDS]
    return build_all(tmp_path_factory.mktemp("bugs"), commands)


@pytest.fixture(scope="module")
def reports(programs, tmp_path_factory):
    """For each bug, a report from each build, at one of two depths."""
    folder = tmp_path_factory.mktemp("cores")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder))
        session = gdbext.Session()
    return {
        bug: [
            report_on(session, folder, program, bug, number % 2 * 20, stack_kib=256)
            for number, program in enumerate(programs)
        ]
        for bug in run(programs[0]).stdout.split()
    }


def test_one_bug_has_one_id_in_every_build(reports):
    for each in reports.values():
        the_one_id(each)
        assert not any(report.fingerprint.weak for report in each)
        assert len({report.fingerprint.exact for report in each}) == len(BUILDS)


def test_different_bugs_have_different_ids(reports):
    merged = [
        (one, other)
        for one, other in itertools.combinations(reports, 2)
        if reports[one][0].fingerprint.id == reports[other][0].fingerprint.id
    ]
    assert len(reports) > 40
    assert merged == [("wrapped_first", "wrapped_second")]  # until gdbext.ini names the wrapper


@pytest.mark.parametrize(
    ("bug", "frames"),
    [
        ("memcpy_first", ["bug_memcpy_first"]),
        ("header_first", ["Slot::get", "bug_header_first"]),
        ("helper_first", ["shop_check", "bug_helper_first"]),
        ("giving_up_first", ["die", "bug_giving_up_first"]),
        ("std_function", ["bug_std_function::{lambda}"]),
        ("less", ["shop::Table::operator<"]),
        ("mutual_recursion", ["parse_item", "parse_list"]),
    ],
)
def test_frames_chosen(reports, bug, frames):
    assert frames_hashed(reports[bug][0]) == frames


def test_saved_frames_give_the_same_id(reports):
    for report in itertools.chain(*reports.values()):
        assert refingerprint(report, NO_NOISE) == report
        assert fingerprint_of_sample(sample_of(report), NO_NOISE).id == report.fingerprint.id


def test_a_sample_has_no_data_of_the_run(reports):
    report = reports["own_exception"][0]
    assert "sku 0" in report.crash.message
    assert sample_of(report).message == "shop::OutOfStock"


def test_libc_debug_information_changes_no_id(programs, reports, monkeypatch, tmp_path):
    with gdbext.Session() as full, without_libc_symbols(monkeypatch, tmp_path) as bare:
        for bug in reports:
            core = crash(tmp_path, programs[1], bug, stack_kib=256)
            pair = [full.report(core), bare.report(core)]
            libc = [m.symbols for each in pair for m in each.modules if m.name == "libc.so.6"]
            assert libc[0] == "dwarf" != libc[1]
            the_one_id(pair)
            # Nor when only machinery is left.
            everything = Noise(Patterns(modules=("*",)))
            generic = [refingerprint(report, everything) for report in pair]
            assert generic[0].fingerprint.generic
            the_one_id(generic)


def test_stripped_programs_split_and_keep_their_id_across_runs(tmp_path):
    ids = []
    with gdbext.Session() as session:
        for level in ("-O0", "-O1"):
            program = build_shop(tmp_path / level, f"{level} -s")
            runs = [report_on(session, tmp_path, program, "total") for _ in range(2)]
            assert runs[0].fingerprint.weak
            ids.append(the_one_id(runs))
    assert ids[0] != ids[1]


def abseil_flags():
    prefix = conda_prefix("abseil", "libabseil")
    packages = ("absl_check", "absl_log", "absl_statusor", "absl_failure_signal_handler")
    found = run(
        "pkg-config",
        "--cflags",
        "--libs",
        *packages,
        env={"PKG_CONFIG_PATH": prefix / "lib/pkgconfig"},
    )
    return f"-DABSEIL {found.stdout.strip()} -Wl,-rpath,{prefix}/lib"


@pytest.mark.parametrize("library", ["glog", "abseil"])
def test_logging_libraries_are_noise(library, tmp_path):
    flags = "-lglog" if library == "glog" else abseil_flags()
    builds = [f"{each} -std=c++17 {SOURCES}/checks.cc {flags}" for each in ("g++", "clang++ -O2")]
    plain, optimised = build_all(tmp_path, builds)
    culprits = ["reserve", "reserve", "reserve", "cancel", "refund", "print_ticket"]
    ids, messages = set(), []
    with gdbext.Session() as session:
        for number, culprit in enumerate(culprits, 1):
            runs = [
                report_on(session, tmp_path, program, number, *handler)
                for program in (plain, optimised)
                for handler in ([], ["with its signal handler"])
            ]
            assert frames_hashed(runs[0]) == [culprit]
            ids.add(the_one_id(runs))
            assert fingerprint_of_sample(sample_of(runs[0]), NO_NOISE).id == runs[0].fingerprint.id
            messages.append(runs[0].crash.message)
    assert len(ids) == len(culprits)
    assert messages[0].startswith("Check failed: seats != 1 in process ")
    assert messages[3].startswith("cannot cancel in process ")


def test_sanitizers_are_noise(tmp_path):
    flags = f"-fsanitize=address,undefined -fno-sanitize-recover=all {SOURCES}/sanitized.c"
    builds = [f"{each} {flags}" for each in ("gcc -O0", "gcc -O1 -static-libasan", "clang -O1")]
    options = "abort_on_error=1:disable_coredump=0:symbolize=0"
    env = {"ASAN_OPTIONS": options, "UBSAN_OPTIONS": options}
    culprits = "use_after_free copy_too_much print_freed compare_too_much free_twice add_too_much"
    built = build_all(tmp_path, builds)
    with gdbext.Session() as session:
        for number, culprit in enumerate(culprits.split()):
            runs = [report_on(session, tmp_path, each, number, env=env) for each in built]
            assert frames_hashed(runs[0]) == [culprit]
            the_one_id(runs)


def id_of(*functions, kind="bad-access", message=None, file="/src/a.cc", noise=NO_NOISE):
    frames = [{"function": name, "file": file, "module": "app"} for name in functions]
    return gdbext.fingerprint(frames, kind, message, noise=noise).id


@pytest.mark.parametrize(
    "spellings",
    [
        ("f", "f(int)", "f.cold", "f.isra.0", "f.part.1.cold", "f(int) [clone .constprop.0]"),
        ("f", "f._omp_fn.2", "int f<int>(int)", "(anonymous namespace)::f()", "f[abi:cxx11]()"),
        ("f()::{lambda(int)#2}::operator()(int) const", "f()::$_7::operator()() const"),
        ("A<B<int>, (char)62>::operator>>(int) &&", "A<void (*)(int)>::operator>>"),
        ("A::operator long() const", "A::operator long int"),
        ("main.Cart.Get", "main.(*Cart).Get", "main.(*Cart[...]).Get"),
        ("main.serve", "main.serve.func1.2"),
    ],
)
def test_spellings_of_one_name(spellings):
    assert len({id_of(name) for name in spellings}) == 1
    assert id_of(spellings[0]) != id_of("g")


@pytest.mark.parametrize(
    "name", ["free_list", "abort_transaction", "__my_own", "core::Engine::run()"]
)
def test_own_functions_are_not_taken_for_the_runtime(name):
    assert id_of(name, "first") == id_of(name, "second") != id_of("first")


def test_helpers_count_with_their_callers_by_their_names():
    def splits(name, kind):
        return id_of(name, "first", kind=kind) != id_of(name, "second", kind=kind)

    for helper in ("die", "log::Fatal(char const*)", "CheckEq", "my_assert_failed", "require"):
        assert splits(helper, "abort")
        assert splits(helper, "null-dereference") == (helper in ("die", "log::Fatal(char const*)"))
    for other in ("check_balance", "checkout", "Failover::start()", "diet"):
        assert not splits(other, "abort")


@pytest.mark.parametrize(
    "expression", ["ok", "a->b(c, 1) != nullptr", 'name == "a ) b"', "c != ' ' && !(x || y)"]
)
def test_a_checks_values_stay_out_of_its_id(expression):
    def checked(rest):
        return id_of("f", kind="assertion", message=f"Check failed: {expression}{rest}")

    assert len({checked(rest) for rest in ("", " ", " (1 vs. 2) at 7", " -5", " : got 9")}) == 1
    assert checked("") != checked(" + 1")
    assert checked("") == id_of("f", kind="abort", message=f"Check failed: {expression} 7")


def test_any_name_and_message_can_be_keyed():
    rng = random.Random(4)
    pieces = [*"<>()[]{}:. '\"\\`_$1é", "operator", "::", "{lambda", "$_1", "Check failed: ", "->"]
    for _ in range(3000):
        text = "".join(rng.choices(pieces, k=rng.randrange(12)))
        assert len(id_of(text, "f", kind="assertion", message=text)) == 16


def test_ids_are_those_of_version_1():
    """Users store them: whatever changes these must raise FINGERPRINT_VERSION."""
    fingerprint = gdbext.fingerprint([{"function": "f(int)", "file": "/a/b.cc", "module": "app"}])
    assert fingerprint.inputs == ("version 1", "class memory", "frame b.cc:f")
    hashed = run("sha256sum", input="".join(line + "\n" for line in fingerprint.inputs))
    assert fingerprint.id == hashed.stdout[:16]


def test_the_nearest_ini_applies_to_every_command(programs, tmp_path, monkeypatch):
    deep = tmp_path / "repository" / "build"
    deep.mkdir(parents=True)
    for bug in ("wrapped_first", "wrapped_second"):
        shutil.move(crash(tmp_path, programs[0], bug), deep / bug)

    def ids(*options, **more):
        return {
            tools.report(core, *options, cwd=deep, **more)["fingerprint"]["id"]
            for core in deep.iterdir()
        }

    (tmp_path / "gdbext.ini").write_text("[noise]\nfunctions = complain\n")
    apart = ids()
    assert len(apart) == 2
    listing = tools.gdbext("triage", ".", cwd=deep, status=4).stdout
    listing_in_gdb = tools.gdb("crash-report wrapped_first", cwd=deep).stdout
    assert all(each in listing for each in apart)
    assert any(each in listing_in_gdb for each in apart)
    monkeypatch.chdir(deep)
    assert gdbext.report("wrapped_first").fingerprint.id in apart

    (deep.parent / ".git").mkdir()  # what is above the repository is someone else's
    assert len(ids()) == 1
    assert ids("--config", tmp_path / "gdbext.ini") == apart
    assert ids(env={"GDBEXT_CONFIG": tmp_path / "gdbext.ini"}) == apart


def test_ids_do_not_depend_on_the_locale(tmp_path):
    (tmp_path / "gdbext.ini").write_text("[noise]\nfunctions = prüfe\n", encoding="utf-8")
    frames = [{"function": name, "file": "/é.c", "module": "app"} for name in ("prüfe", "zähle")]
    script = f"import gdbext; print(gdbext.fingerprint({frames!a}).id)"
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    found = run(sys.executable, "-c", script, cwd=tmp_path, env=ascii_only).stdout
    assert found.strip() == id_of("zähle", file="/é.c")


def test_shared_and_exempted_code():
    shared = Noise(shared=Patterns(files=("util/*",)))
    in_util = {"file": "/src/util/list.c", "noise": shared}
    assert id_of("push", "first", **in_util) != id_of("push", "second", **in_util)
    own_headers = {"file": "/src/lib/a.h", "noise": Noise(shared=Patterns(files=("!lib/*",)))}
    assert id_of("get", "first", file="/src/lib/a.h") != id_of("get", "second", file="/src/lib/a.h")
    assert id_of("get", "first", **own_headers) == id_of("get", "second", **own_headers)
    own_runtime = Noise(Patterns(functions=("!tcmalloc::*",)))
    assert id_of("tcmalloc::a", "f") == id_of("f") != id_of("tcmalloc::a", "f", noise=own_runtime)
    exempt = {"kind": "abort", "noise": Noise(shared=Patterns(functions=("!roll_die",)))}
    assert id_of("roll_die", "first", **exempt) == id_of("roll_die", "second", **exempt)


@pytest.mark.parametrize(
    "text",
    [
        "[noise]\nfunctions = a::b, operator new\nfiles = my log/*\n",
        "\ufeff; a\r\n[Noise]\r\n\r\nFunctions: a::b() operator new # why\r\nFILES=./my log/\r\n",
        "[noise]\n  functions =\n    a::b\n\n    operator new\n      files = 'my log/*'",
    ],
)
def test_ini_as_people_write_it(text, tmp_path):
    (tmp_path / "a.ini").write_bytes(text.encode())
    assert load_noise(tmp_path / "a.ini") == Noise(
        Patterns(("a::b", "operator new"), ("my log/*",))
    )


def test_a_long_line_keeps_every_entry(tmp_path):
    names = tuple(f"shop::{'deep::' * number}log" for number in range(100))
    (tmp_path / "a.ini").write_text(f"[shared]\nfunctions = {' '.join(names)} # all\n  {names[-1]}")
    assert load_noise(tmp_path / "a.ini").shared.functions == (*names, names[-1])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"functions = a", "line 1 is not understood; write [noise]"),
        (b"[noise]\ncomplain", "line 2"),
        (b"[nose]\nfiles = a", "[nose]"),
        (b"[noise]\nfunction = a", "'function'"),
        (b"[noise]\nfunctions = f(int)", "without parameters"),
        ("[noise]".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_faulty_ini_is_refused(content, cause, tmp_path):
    (tmp_path / "gdbext.ini").write_bytes(content)
    assert cause in tools.gdbext("triage", ".", cwd=tmp_path, status=1).stderr
