"""What `gdbext calls` says of a run, against answers known in other ways."""

import random
import re
from collections import Counter

import pytest

from gdbext.errors import Error
from gdbext.trace.record import start_trace
from support.tools import gdbext, run
from support.tracing import (
    SOURCES,
    builder,
    by_function,
    calls,
    line_of,
    paths,
    record,
    stack_usage,
)

DUKTAPE = "/usr/share/duktape"
SCRIPT = """
function fib(n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
var words = JSON.parse(JSON.stringify({a: [1, [2, {b: "x y z"}]]})).a[1][1].b.split(/\\s+/);
words.map(function (word, i) { return word.toUpperCase() + fib(8 + i) / 7; }).join()
"""


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    return builder(tmp_path_factory.mktemp("programs"))


@pytest.fixture
def known(build, tmp_path):
    def trace(*arguments, compiler="gcc -O2", **options):
        return record(tmp_path, build("known.c", compiler), *arguments, **options)[0]

    return trace


@pytest.mark.parametrize("compiler", ["gcc -O0", "gcc -O2", "clang -O2"])
def test_fibonacci(known, compiler):
    profile = calls(known("fib", 25, compiler=compiler))
    assert by_function(profile) == {"main": 1, "fib": 242785}
    assert profile["recursion"] == [{"kind": "direct", "functions": ["fib"], "max_depth": 25}]
    assert {(e["caller"], e["line"]): e["calls"] for e in profile["callers"] if e["caller"]} == {
        ("main", line_of("known.c", "main")): 1,
        ("fib", line_of("known.c", "first")): 121392,
        ("fib", line_of("known.c", "second")): 121392,
    }
    frames, (thread,) = by_function(profile, "frame_bytes"), profile["threads"]
    assert thread["stack_bytes"] == frames["main"] + 25 * frames["fib"]
    steps = [(step["function"], step["repeat"]) for step in thread["deepest_path"]]
    assert steps == [("main", 1), ("fib", 25)]
    total, own = by_function(profile, "total_ns"), by_function(profile, "self_ns")
    assert total["fib"] == own["fib"] == total["main"] - own["main"]


def test_ackermann(known):
    n = 8
    profile = calls(known("ackermann", n))
    # Sundblad's formula for the number of calls.
    assert by_function(profile)["ackermann"] == (128 * 4**n - 120 * 2**n + 9 * n + 37) // 3
    assert by_function(profile, "max_depth")["ackermann"] == 2 ** (n + 3) - 1


def test_mutual_recursion_is_told_from_functions_that_merely_call_each_other(known):
    profile = calls(known("even", 10, "ping", 1))
    cycle = {"kind": "mutual", "functions": ["is_even", "is_odd"], "max_depth": 11}
    assert profile["recursion"] == [cycle]
    depths = by_function(profile, "max_depth")
    assert (depths["is_even"], depths["is_odd"], depths["ping"]) == (6, 5, 1)


def test_times_and_inlined_calls(known):
    profile = calls(known("rest", 20))
    total, own = by_function(profile, "total_ns"), by_function(profile, "self_ns")
    assert own["rest"] >= 19_900_000
    assert own["nap"] >= 39_800_000
    assert total["rest"] == own["rest"] + own["nap"]
    (edge,) = [edge for edge in profile["callers"] if edge["callee"] == "nap"]
    assert (edge["caller"], edge["line"], edge["inlined"]) == ("rest", line_of("known.c", "nap"), 1)
    assert by_function(profile, "frame_bytes")["nap"] is None


def test_tables_stay_exact_past_the_limit_on_paths(known):
    trace = known("branch", 14, "fib", 10, env={"GDBEXT_TRACE_PATHS": 100})
    profile = calls(trace)
    assert by_function(profile) == {"main": 1, "left": 2**13, "right": 2**13 - 1, "fib": 177}
    assert by_function(profile, "max_depth") == {"main": 1, "left": 14, "right": 13, "fib": 10}
    assert sum(edge["calls"] for edge in profile["callers"]) == profile["calls"]
    assert sum(by_function(profile, "self_ns").values()) == profile["tree"][0]["total_ns"]
    assert len(profile["tree"]) == 100
    missing = profile["calls"] - sum(node["calls"] for node in profile["tree"])
    assert profile["warnings"][0].startswith(f"{missing} calls exceeded the limit")


def test_very_deep_recursion_in_every_format(known):
    trace = known("even", 60000)
    assert calls(trace)["recursion"][0]["max_depth"] == 60001
    assert gdbext("calls", trace).stdout.count("\n") < 40
    folded = gdbext("calls", trace, "--format", "folded")
    assert max(line.count(";") for line in folded.stdout.splitlines()) == 1999
    assert "cut after 2,000 levels" in folded.stderr


def test_filters(known):
    trace = known("fib", 4, "even", 3, "rest", 1)
    everything = calls(trace)
    assert paths(calls(trace, "--function", "is_o*", "--function", "nap")) == {
        "is_odd": 1,
        "is_odd/is_even": 1,
        "is_odd/is_even/is_odd": 1,
        "nap": 1,
    }
    assert paths(calls(trace, "--function", "fib", "--depth", 2)) == {"fib": 1, "fib/fib": 2}
    rest = calls(trace, "--exclude", "is_odd", "--exclude", "fib", "--exclude", "nap")
    assert set(paths(rest)) == {"main", "main/is_even", "main/rest"}
    assert by_function(rest, "self_ns")["rest"] == by_function(everything, "total_ns")["rest"]
    assert paths(calls(trace, "--module", "kn*")) == paths(everything)
    nothing = gdbext("calls", trace, "--function", "fob")
    assert "no traced function matches 'fob'" in nothing.stdout
    assert "whole number" in gdbext("calls", trace, "--depth", "-1", status=2).stderr


def test_filters_by_module_and_cxx_name(build, tmp_path):
    plugin = build("plugin.c", "gcc -shared -fPIC -DNAME=alpha")
    trace, _ = record(tmp_path, build("hazards.c"), "plugins", plugin)
    assert paths(calls(trace, "--module", "plugin")) == {"run": 1, "run/alpha": 1}
    assert paths(calls(trace, "--module", "hazards")) == {"main": 1, "main/plugins": 1}
    trace, _ = record(tmp_path, build("exceptions.cc", "g++ -O2"))
    assert by_function(calls(trace, "--function", "shop::fail")) == {"shop::fail(int)": 30}


@pytest.mark.parametrize("seed", range(4))
def test_random_programs_against_their_model(tmp_path, seed):
    """Functions with random frames call each other, longjmp and get inlined."""
    rng = random.Random(seed)
    callees = [rng.choices(range(12), k=rng.randint(1, 3)) for _ in range(12)]
    jumpers, catchers = rng.sample(range(1, 12), 2), [0, *rng.sample(range(12), 3)]
    source = "#include <setjmp.h>\nstatic jmp_buf *catcher;\n"
    source += "static inline __attribute__((always_inline)) void helper(void) {}\n"
    source += "".join(f"__attribute__((noinline)) void f{i}(int);\n" for i in range(12))
    for i in range(12):
        guard = "catcher = &here; if (!setjmp(here))" if i in catchers else ""
        source += f"""void f{i}(int n) {{
            char buffer[{rng.choice([1, 40, 300, 9000])}]; asm volatile("" :: "r"(buffer));
            jmp_buf here, *outer = catcher; helper();
            if (n) {{ {" ".join(f"{guard} f{j}(n - 1);" for j in callees[i])} }}
            catcher = outer; if ({int(i in jumpers)} && n % 2) longjmp(*catcher, 1); }}\n"""
    (tmp_path / "random.c").write_text(source + "int main(void) { f0(8); }")
    expected = Counter(main=1)

    def returns(i, n, above):
        path = f"{above}/f{i}"
        expected.update([path, f"{path}/helper"])
        for j in callees[i] if n else ():
            if not returns(j, n - 1, path) and i not in catchers:
                return False
        return not (i in jumpers and n % 2)

    returns(0, 8, "main")
    compiler, level = ("gcc", "clang")[seed % 2], f"-O{seed & 2}"
    run(compiler, level, "-g", "-finstrument-functions", "-fstack-usage", "random.c", cwd=tmp_path)
    profile = calls(record(tmp_path, "./a.out")[0])
    assert paths(profile) == expected
    # clang leaves the return address out of its figure.
    usage = {f: size + 8 * (compiler == "clang") for f, size in stack_usage(tmp_path).items()}
    frames = {f: size for f, size in by_function(profile, "frame_bytes").items() if f != "helper"}
    assert frames == {function: usage[function] for function in frames}


def test_a_javascript_engine_against_uftrace_and_the_compiler(tmp_path):
    sources = (SOURCES / "javascript.c", f"{DUKTAPE}/duktape.c", f"-I{DUKTAPE}", "-lm")
    flags = ("-g", "-no-pie", "-finstrument-functions", "-fstack-usage", "-o", "js")
    run("gcc", *flags, *sources, cwd=tmp_path)
    trace, done = record(tmp_path, "./js", SCRIPT)
    assert done.stdout.startswith("X3,Y4.857")
    profile = calls(trace)

    run("uftrace", "record", "--no-libcall", "--no-event", "./js", SCRIPT, cwd=tmp_path)
    report = run("uftrace", "report", "-f", "call", cwd=tmp_path).stdout
    counts = {name: int(count) for count, name in re.findall(r"^ *(\d+) +(\w+)$", report, re.M)}
    assert len(counts) > 400
    assert by_function(profile) == counts

    theirs, stack = Counter(), []
    for line in run("uftrace", "replay", "-f", "none", cwd=tmp_path).stdout.splitlines():
        entry = re.match(r"( *)(\w+)\(", line)
        if entry:
            stack[len(entry[1]) // 2 :] = [entry[2]]
            theirs["/".join(stack)] += 1
    assert paths(profile) == theirs

    usage, frames = stack_usage(tmp_path), by_function(profile, "frame_bytes")
    compared = [function for function, size in frames.items() if size and function in usage]
    assert len(compared) > 400
    assert {f: frames[f] for f in compared} == {f: usage[f] for f in compared}


def test_damaged_traces_give_a_result_or_one_message(known, tmp_path):
    whole = known("fib", 8, "even", 5, "branch", 4).read_bytes()
    damaged, rng = tmp_path / "damaged", random.Random(1)
    damaged.write_bytes(whole[:6000])
    profile = calls(damaged)
    assert not profile["complete"]
    assert "cut short" in profile["warnings"][0]
    assert 0 < profile["calls"] < calls(tmp_path / "run.trace")["calls"]
    damaged.write_bytes(whole[:100])
    assert "cut short" in gdbext("calls", damaged, status=1).stderr
    damaged.write_bytes(whole[:8] + b"\x07" + whole[9:])
    assert "version 7" in gdbext("calls", damaged, status=1).stderr
    for format_name in ("text", "json", "chrome", "folded", "dot", "flame") * 3:
        data = bytearray(whole)
        for _ in range(rng.choice([5, 50, 500])):
            data[rng.choice([rng.randrange(12, 48), *rng.sample(range(4096, 12000), 30)])] ^= (
                1 << rng.randrange(8)
            )
        damaged.write_bytes(data)
        done = gdbext("calls", damaged, "--format", format_name, status=None)
        assert done.returncode == 0 or (done.returncode, done.stderr.count("\n")) == (1, 1)


def test_a_trace_replaces_only_a_trace(tmp_path):
    (tmp_path / "app").write_text("precious")
    for path, complaint in (("app", "is not a trace"), (".", "not a regular"), ("no/t", "cannot")):
        with pytest.raises(Error, match=complaint):
            start_trace(str(tmp_path / path))
    assert (tmp_path / "app").read_text() == "precious"


def test_a_run_without_instrumentation_says_what_to_do(tmp_path):
    trace, _ = record(tmp_path, "true")
    assert "-finstrument-functions" in gdbext("calls", trace, status=1).stderr
