"""Ids that must not merge or split: helpers, packages, namesakes, versions and lambdas."""

import json
import shutil

import pytest

import gdbext
from gdbext.noise import NO_NOISE, Noise, Patterns
from gdbext.reports.evidence import refingerprint
from gdbext.triage.owners import Owners
from gdbext.triage.sample import fingerprint_of_sample, sample_of
from support import tools
from support.cores import crash
from support.tools import run, shell

CONAN = "home/.conan2/p/b"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def report_on(folder, *arguments, program="./app"):
    """A saved report, a sample, a slim core and the address cache must all give the same id."""
    core = crash(folder, program, *arguments)
    report = gdbext.report(core)
    tools.gdbext("slim", core, "-o", folder / "slim")
    assert gdbext.report(folder / "slim").fingerprint == report.fingerprint
    assert refingerprint(report, NO_NOISE) == report
    assert fingerprint_of_sample(sample_of(report), NO_NOISE).id == report.fingerprint.id
    core.unlink()
    return report


def keys(fingerprint):
    return [line[len("frame ") :] for line in fingerprint.inputs if line.startswith("frame ")]


def of_frames(*frames, kind="bad-access", message=None, **options):
    listed = [{"function": name, "file": file, "module": "gateway"} for name, file in frames]
    return gdbext.fingerprint(listed, kind, message, **options)


HELPERS = """
#include <cstdlib>
#include <csignal>
int *volatile nowhere;
[[noreturn]] static void stop() { abort(); }
[[noreturn]] static void halt() { *nowhere = 1; for (;;) raise(SIGSEGV); }
static void Panic() { *nowhere = 2; }
struct LogMessage { int level; ~LogMessage() { if (level) raise(SIGABRT); } };
void pay(int n) {
    if (n == 1) stop();
    if (n == 2) halt();
    if (n == 3) Panic();
    LogMessage message{n};
}
int main(int, char **argv) { pay(atoi(argv[1])); }
"""


@pytest.mark.parametrize("build", ["g++ -O0", "g++ -O2 -flto", "clang++ -O2"])
def test_helpers_fail_for_their_callers(build, tmp_path):
    write(tmp_path, {"a.cc": HELPERS})
    shell(f"{build} -g a.cc -o app", tmp_path)
    for number, helper in enumerate(["stop", "halt", "Panic", "LogMessage::~LogMessage"], 1):
        assert keys(report_on(tmp_path, number).fingerprint) == [f"a.cc:{helper}", "a.cc:pay"]


@pytest.mark.parametrize(
    "folder",
    [
        "/ci/third_party/z",
        "/ci/ThirdParty",
        "../vendor/z",
        "/ci/build/_deps/z-src",
        "external/zlib",
        "/h/.conan2/p/b/zlib0123456789abc/b/src",
        "/cache/p/zlib0123456789abc/s",
        "/h/.conan/data/zlib/1.3/_/_/source",
        "/opt/vcpkg/buildtrees/zlib/src/v1.3",
        "/usr/local/cargo/registry/src/index-6f17/z-1.0.0/src",
        "/h/go/pkg/mod/example.com/z@v1.2.0",
        "/h/go/pkg/mod/example.com/team/z@v1.2.0/inner",
    ],
)
@pytest.mark.parametrize("own", ["/ci/src", f"/{CONAN}/shop0123456789abc/b", "/srv/vendor/shop"])
def test_packages_count_with_their_callers(folder, own):
    frames = [("inflate", f"{folder}/z.c"), ("load", f"{own}/a.c"), ("main", f"{own}/main.c")]
    assert keys(of_frames(*frames)) == ["z.c:inflate", "a.c:load"]
    assert keys(of_frames(*frames[1:])) == ["a.c:load"]
    exempt = Noise(shared=Patterns(files=("!z.c",)))
    assert keys(of_frames(*frames, noise=exempt)) == ["z.c:inflate"]


def test_a_conan_package_with_the_programs_name_is_its_own():
    own, library = (f"/{CONAN}/{name}0123456789abc/b" for name in ("gatew", "gtest"))
    assert keys(of_frames(("route", f"{own}/a.c"), ("main", f"{library}/b.c"))) == ["a.c:route"]


def test_the_owner_is_that_of_the_own_frame_in_conans_cache(tmp_path):
    own, library = (tmp_path / CONAN / f"{name}0123456789abc/b" for name in ("gatew", "tree"))
    route = '#include "tree.h"\nint route(void) { return get(0); }\nint main(void) { route(); }'
    sources = {"src/routing/route.c": route, "tree.h": "static int get(int *p) { return *p; }"}
    rules = "* @all\n/src/routing/ @gateway\n"
    for folder in (own, library, tmp_path / "checkout"):
        write(folder, sources)
    write(tmp_path, {"checkout/CODEOWNERS": rules, "bare/CODEOWNERS": rules})
    run("gcc", "-g", "-I", library, own / "src/routing/route.c", "-o", tmp_path / "app")
    report = report_on(tmp_path)
    for name in ("checkout", "bare"):
        owners = Owners.from_file(str(tmp_path / name / "CODEOWNERS"))
        assert owners.of_report(report) == ("@gateway",)


@pytest.mark.parametrize(
    "build",
    [
        "gcc -g -O0 driver.c net/src/driver.c disk/src/driver.c",
        "clang -g -O2 $PWD/driver.c $PWD/net/src/driver.c $PWD/disk/src/driver.c",
        "mkdir out; cd out; gcc -g -O2 ../driver.c ../*/src/driver.c",
        "clang -g -O1 -flto driver.c */src/driver.c",
        "gcc -g -O2 -flto -ffile-prefix-map=$PWD=. driver.c */src/driver.c",
    ],
)
def test_files_of_one_name(build, tmp_path):
    probe = "int *volatile p%s; static int probe(void) { return *(volatile int *)p%s + %d; }\n"
    files = {
        f"{name}/src/driver.c": probe % (name, name, len(name))
        + f"static volatile int z; int {name}(int n) {{ return n ? probe() : 7 / (n + z); }}"
        for name in ("net", "disk")
    }
    files["driver.c"] = probe % ("", "", 9) + (
        "int net(int), disk(int); int main(int n, char **v) { n = *v[1] - '0';"
        "return n == 1 ? net(n) : n == 2 ? disk(n) : n == 3 ? probe() : net(n - 4); }"
    )
    write(tmp_path, files)
    shell(f"{build} -o {tmp_path}/app", tmp_path)
    assert [keys(report_on(tmp_path, number).fingerprint) for number in range(1, 5)] == [
        ["net/src/driver.c:probe"],
        ["disk/src/driver.c:probe"],
        ["driver.c:probe"],
        ["driver.c:net"],
    ]


LAMBDAS = """
#include <functional>
namespace shop {
int *volatile p;
std::function<int()> handler;
template <class F> [[gnu::noinline]] int call(F f) { return f() + 1; }
[[gnu::noinline]] int passed() { return call([] { return *(volatile int *)p + 1; }) + 1; }
[[gnu::noinline]] int local() { return [] { return *(volatile int *)p + 2; }() + 1; }
[[gnu::noinline]] void stored() { handler = [] { return *(volatile int *)p + 3; }; }
}
int main(int, char **v) {
    shop::stored();
    return 1 + (*v[1] == 'p' ? shop::passed() : *v[1] == 'l' ? shop::local() : shop::handler());
}
"""


@pytest.mark.parametrize(
    "build", ["g++ -g -O2", "g++ -g1 -O0", "g++ -g1 -O2", "clang++ -gline-tables-only -O2"]
)
def test_lambdas_with_reduced_debug_information(build, tmp_path):
    write(tmp_path, {"a.cc": LAMBDAS})
    shell(f"{build} a.cc -o app", tmp_path)
    for name in ("passed", "local", "stored"):
        assert keys(report_on(tmp_path, name).fingerprint) == [f"a.cc:shop::{name}::{{lambda}}"]


def test_rust_with_line_tables_alone():
    caller = ("shop::net::run", "/src/net/mod.rs")
    full, bare = (
        of_frames((name, caller[1]), caller).id
        for name in ("shop::net::run::{{closure}}", "{closure#0}")
    )
    assert full == bare
    assert of_frames(("new", "/a/net/mod.rs")).id != of_frames(("new", "/a/disk/mod.rs")).id
    assert of_frames(("new", "/a/net/mod.rs")).id == of_frames(("new", "/b/net/mod.rs")).id


@pytest.mark.parametrize(
    "version", ["json_abi_v3_11_2", "json_abi_diag_v3_12_0", "v9", "lts_20230125", "_V2", "v1_2"]
)
def test_a_librarys_version_is_not_in_the_id(version):
    def thrown(space):
        frames = (f"{space}::get()", "/lib/doc.h"), ("price()", "/a.cc")
        return of_frames(*frames, kind="uncaught-exception", message=f"{space}::error: bad")

    assert thrown(f"doc::{version}") == thrown("doc")


def test_a_programs_own_api_versions_stay_apart():
    assert of_frames(("api::v1::get()", "/a.cc")).id != of_frames(("api::v2::get()", "/a.cc")).id


def test_how_a_frame_was_found_is_not_in_the_id():
    frame = {"function": "f", "file": "/a.c", "module": "app"}
    found = [[{**frame, "trust": trust}] for trust in ("cfi", "scan", "frame-pointer", "tail-call")]
    assert len({gdbext.fingerprint(frames, program="app").id for frames in found}) == 1


def test_two_modules_of_one_name(tmp_path):
    main = """#include <dlfcn.h>
    int main(int n, char **v) {
        void *both[] = {dlopen("./a/plugin.so", RTLD_NOW), dlopen("./b/plugin.so", RTLD_NOW)};
        return ((int (*)(int *))dlsym(both[n - 1], "run"))(0);
    }"""
    plugin = "static int inner(int *p) { return *p + N; } int run(int *p) { return inner(p); }"
    write(tmp_path, {"main.c": main, "plugin.c": plugin})
    each = "gcc -s -shared -fPIC plugin.c"
    shell(f"mkdir a b; {each} -DN=1 -o a/plugin.so; {each} -DN=2 -o b/plugin.so", tmp_path)
    shell("gcc -g main.c -o app -ldl", tmp_path)
    assert report_on(tmp_path).fingerprint.id != report_on(tmp_path, "b").fingerprint.id


def test_a_title_names_the_own_function():
    library = [(f"doc::{name}()", "/doc.h") for name in ("number", "convert", "adapt", "get")]
    own = ("price(int)", "/a.cc")
    assert (
        of_frames(*library, own).title == "bad-access in doc::number < doc::convert < ... < price"
    )
    long = [("doc::detail::" * 8 + name, file) for name, file in library]
    thrown = of_frames(*long, own, kind="uncaught-exception", message=f"doc::e<{'a, ' * 30}b>: x")
    assert thrown.title == "doc::e in price"


@pytest.mark.parametrize("with_sample", [True, False])
def test_entries_of_version_2_match_their_crashes(with_sample, tmp_path):
    deep = "".join(f"int z{n}(int *p) {{ return z{n - 1}(p); }}\n" for n in range(1, 6))
    write(
        tmp_path,
        {
            "vendor/z.c": "int z0(int *p) { return *p; }\n" + deep,
            "vendor/a.c": "static int probe(void) { return 0; } int (*other)(void) = probe;",
            "src/a.c": "void abort(void); int z5(int *); _Noreturn void stop(void) { abort(); }\n"
            "static int probe(int *p) { return *p; }\n"
            "int main(int n, char **v) { if (n == 1) stop(); return n == 2 ? z5(0) : probe(0); }",
        },
    )
    shell("gcc -g src/a.c vendor/*.c -o app; mkdir cores", tmp_path)
    entries = []
    causes = [("abort", "abort", "src/a.c", "stop")]
    causes += [
        ("memory", "null-dereference", *at) for at in (("vendor/z.c", "z0"), ("a.c", "probe"))
    ]
    for count, (group, kind, file, function) in enumerate(causes):
        shutil.move(crash(tmp_path, "./app", *range(count)), tmp_path / "cores" / str(count))
        hashed = f"version 1\nclass {group}\nframe {file.split('/')[-1]}:{function}\n"
        entries.append(run("sha256sum", input=hashed).stdout[:16] + "\n")
        frame = json.dumps({"function": function, "file": file, "module": "app"})
        entries += [f"  rules 2\n  kind {kind}\n  frame {frame}\n"] * with_sample
    (tmp_path / "known").write_text("".join(entries))
    found = tools.gdbext("triage", "cores", "--known", "known", cwd=tmp_path).stdout
    assert "3 known" in found
    assert not any(entry[:16] in found for entry in entries)


@pytest.mark.parametrize(
    ("kind", "function", "file", "is_helper"),
    [
        ("panic", "shop/config.MustLoad", "/shop/config/load.go", True),
        ("panic", "shop/report.(*Writer).Fatalf", "/shop/report/writer.go", True),
        ("panic", "go.uber.org/zap/zapcore.(*CheckedEntry).Write", "zapcore/entry.go", True),
        ("panic", "k8s.io/klog/v2.output", "k8s.io/klog/v2/klog.go", True),
        ("panic", "example.com/tree.(*Node).Get", "example.com/tree@v1.4.2/node.go", True),
        ("panic", "shop/config.Load", "/shop/config/load.go", False),
        ("abort", "__Pyx_PyObject_Call", "/shop/prices.c", True),
    ],
)
def test_helpers_of_go_and_cython(kind, function, file, is_helper):
    found = of_frames((function, file), ("main.serve", "/shop/main.go"), kind=kind)
    assert found.title.endswith(" < main.serve") == is_helper


def test_aborts_of_a_stripped_static_program_are_not_one_known_bug(tmp_path):
    source = """#include <stdlib.h>
        __attribute__((noinline)) void pay(int n) { if (n == 1) abort(); }
        __attribute__((noinline)) void ship(int n) { if (n == 2) abort(); }
        int main(int n, char **words) { pay(n); ship(n); }"""
    write(tmp_path, {"app.c": source})
    shell("gcc -static -s app.c -o app", tmp_path)
    pay, ship = (gdbext.report(crash(tmp_path, "./app", *more)).fingerprint for more in ([], ["x"]))
    assert pay.id != ship.id
    assert pay.generic


@pytest.mark.parametrize(
    "file",
    ["../sysdeps/unix/sysv/linux/raise.c", "/usr/src/debug/glibc/2.35-r0/git/signal/raise.c"],
)
def test_a_static_glibc_with_debug_information_is_machinery(file):
    assert of_frames(("raise", file), ("pay", "pay.c"), kind="abort").title == "abort in pay"
