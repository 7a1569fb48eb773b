"""From real builds, with CMake and Conan, to real clients."""

import json
import os
import shutil

import pytest

from support.cores import crash
from support.servers import debuginfod
from support.stores import CRASH_LINE, SHOP, entry, nginx, sections, shop, symbols
from support.tools import gdb, gdbext, report, run, shell

SOURCE_LINE = "return catalog_price(&item) * count + basket;"
INSTALLED = ("bin/shop", "lib/libcart.so", "lib/libcatalog.so.1.2")


def places(dump):
    frames = dump["threads"][0]["frames"][:4]
    return [(frame["function"], os.path.basename(frame["file"] or "")) for frame in frames]


STACK = [
    ("read_price", "catalog.c"),
    ("catalog_price", "catalog.c"),
    ("cart_total", "cart.c"),
    ("main", "main.c"),
]


def ship(tmp_path, program):
    """Publish and strip a program, delete its project, and return the store and a core."""
    store = tmp_path / "store"
    assert not symbols("strip", program, "--to", store, "--sources").stderr
    shipped = program.rename(tmp_path / "app")
    shutil.rmtree(tmp_path / "shop")
    return store, crash(tmp_path, shipped, "crash")


def each_url(tmp_path, store):
    yield store.as_uri()
    with nginx(tmp_path / "nginx", store) as url:
        yield url
    with debuginfod(store) as url:
        yield url


def test_stock_gdb_reads_the_store_in_every_way(tmp_path):
    store, core = ship(tmp_path, shop(tmp_path))
    for number, url in enumerate(each_url(tmp_path, store)):
        env = {"DEBUGINFOD_URLS": url, "DEBUGINFOD_CACHE_PATH": tmp_path / f"cache{number}"}
        commands = ("-iex", "set debuginfod enabled on", "-ex", "frame function cart_total")
        output = run("gdb", "-nx", "-batch", *commands, tmp_path / "app", core, env=env).stdout
        assert "cart.c:10" in output
        # By itself debuginfod looks for sources only where they were compiled.
        assert SOURCE_LINE in output or number == 2


@pytest.mark.parametrize("kind", ["dwz", "dwo", "dwp"])
def test_gdbext_reads_the_store_in_every_way(tmp_path, kind):
    flags = "-g -O2" if kind == "dwz" else "-g -O2 -gsplit-dwarf"
    program = shop(tmp_path, flags, "clang" if kind == "dwp" else "gcc")
    after = {
        "dwz": "cp shop twin; dwz -m ../common.debug -r shop twin",
        "dwp": "llvm-dwp ../obj/*.dwo -o shop.dwp; rm ../obj/*.dwo",
    }
    shell(after.get(kind, ""), program.parent)
    store, core = ship(tmp_path, program)
    assert places(report(core)) != STACK
    assert places(report(core, "--symbols", store)) == STACK
    for number, url in enumerate(each_url(tmp_path, store)):
        caches = dict.fromkeys(("XDG_CACHE_HOME", "DEBUGINFOD_CACHE_PATH"), tmp_path / str(number))
        assert places(report(core, env={"DEBUGINFOD_URLS": url, **caches})) == STACK


def cmake_build(source, build, *options):
    package = gdbext("path", "cmake").stdout.strip()
    run("cmake", "-S", source, "-B", build, f"-Dgdbext_DIR={package}", *options)
    run("cmake", "--build", build)


def test_cmake_publishes_and_strips_a_release_build_at_install(tmp_path):
    build, store = tmp_path / "the build", tmp_path / "the store"
    # Without the function, this build would have neither debug information nor build IDs.
    bare = [f"-DCMAKE_{kind}_LINKER_FLAGS=-Wl,--build-id=none" for kind in ("EXE", "SHARED")]
    cmake_build(SHOP, build, "-DCMAKE_BUILD_TYPE=Release", *bare)

    def install(name, *options, **env):
        done = run("cmake", "--install", build, "--prefix", "/opt", *options, status=None, env=env)
        return done, tmp_path / name / "opt"

    done, prefix = install("unsure", DESTDIR=tmp_path / "unsure")
    assert "GDBEXT_STORE" in done.stderr
    assert ".debug_info" in sections(prefix / "bin/shop")
    done, prefix = install("failed", DESTDIR=tmp_path / "failed", GDBEXT_STORE=build / "shop" / "x")
    assert done.returncode
    assert ".debug_info" in sections(prefix / "bin/shop")

    for name, options in (("plain", ()), ("stripped by cmake", ("--strip",))):
        done, prefix = install(name, *options, DESTDIR=tmp_path / name, GDBEXT_STORE=store / name)
        assert (done.returncode, done.stderr) == (0, "")
        assert "3 ELF files" in symbols("verify", prefix, "--symbols", store / name).stdout
        assert run(prefix / "bin/shop").stdout == "total 315\n"
        stored = entry(store / name, prefix / "lib/libcart.so")
        assert (stored / "labels" / "release.json").exists()
        assert (stored / f"source{SHOP}/src/cart.c").exists()
    assert ".debug_info" in sections(build / "shop")


def test_cmake_rules_may_be_in_other_folders_and_components(tmp_path):
    project, store = tmp_path / "project", tmp_path / "store"
    (project / "sub").mkdir(parents=True)
    (project / "sub" / "main.c").write_text("int main(void) { return 0; }")
    (project / "sub" / "CMakeLists.txt").write_text(
        f'add_executable(app main.c)\ngdbext_symbols(app STORE "{store}")'
    )
    (project / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.13)\nproject(p C)\nfind_package(gdbext REQUIRED)\n"
        "add_subdirectory(sub)\ninstall(TARGETS app DESTINATION tools COMPONENT runtime)"
    )
    for kind in ("Debug", "MinSizeRel"):
        cmake_build(project, tmp_path / "build", f"-DCMAKE_BUILD_TYPE={kind}")
        prefix = tmp_path / kind
        run("cmake", "--install", tmp_path / "build", "--prefix", prefix, "--component", "runtime")
        assert store.exists() == (kind != "Debug")
    symbols("verify", prefix, "--symbols", store)


@pytest.fixture
def conan(tmp_path, monkeypatch):
    """Run a Conan that has a home of its own and no remotes."""
    home = tmp_path / "conan home"
    home.mkdir()
    (home / "remotes.json").write_text('{"remotes": []}')
    monkeypatch.setenv("CONAN_HOME", str(home))
    run("conan", "profile", "detect")
    return lambda *arguments, **options: run("conan", *arguments, "--no-remote", **options)


def test_the_hook_skips_channels_and_fails_the_build_if_it_must(tmp_path, conan):
    program, store = shop(tmp_path), tmp_path / "store"
    (tmp_path / "conanfile.py").write_text(
        "import shutil\nfrom conan import ConanFile\n"
        "class Tool(ConanFile):\n"
        "    name, version = 'tool', '1.0'\n"
        f"    def package(self): shutil.copy({str(program)!r}, self.package_folder)\n"
    )

    def package(channel, *options, status=0):
        arguments = ("export-pkg", tmp_path, "--user=shop", f"--channel={channel}", *options)
        return conan(*arguments, status=status).stderr

    gdbext("install", "--conan", "--skip-channel", "develop")
    assert "user.gdbext:store" in package("stable", status=1)
    gdbext("install", "--conan", "--to", "store", cwd=tmp_path)
    package("develop")
    assert "cannot write to" in package("stable", f"-c=user.gdbext:store={program}/x", status=1)
    assert not store.exists()
    package("stable", "-c=user.gdbext:labels=['a', 'b']")
    assert sorted(os.listdir(entry(store, program) / "labels")) == ["a.json", "b.json"]
    gdbext("install", "--conan", "--uninstall")
    package("stable", f"-c=user.gdbext:store={program}/x")


def test_from_a_conan_build_to_the_crashing_line(tmp_path, conan, monkeypatch):
    store, release = tmp_path / "store", tmp_path / "release"
    project = shutil.copytree(SHOP, tmp_path / "project")
    gdbext("install", "--conan", "--to", store)
    options = ("-s=build_type=RelWithDebInfo", "-c=user.gdbext:sources=True", "--format=json")
    graph = json.loads(conan("create", project, *options).stdout)
    shutil.copytree(graph["graph"]["nodes"]["1"]["package_folder"], release, symlinks=True)
    assert all((entry(store, release / name) / "debuginfo").exists() for name in INSTALLED)
    symbols("strip", release, "--to", store)
    shutil.rmtree(os.environ["CONAN_HOME"])
    shutil.rmtree(project)
    run("zstd", "--rm", crash(tmp_path, release / "bin/shop", "crash"))

    # debuginfod finds the stored sources when the store is its upstream as well.
    monkeypatch.setenv("DEBUGINFOD_URLS", store.as_uri())
    with debuginfod(store) as url:
        monkeypatch.setenv("DEBUGINFOD_URLS", url)
        monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", str(tmp_path / "client"))
        symbols("verify", release)
        shutil.rmtree(release)
        reported = gdb("crash-report core.zst", cwd=tmp_path).stdout
        commands = ("crash-load core.zst", "frame function cart_total", "info locals")
        loaded = gdb(*commands, cwd=tmp_path).stdout
    for place in (f"catalog.c:{CRASH_LINE}", "cart.c:10", "main.c:8"):
        assert place in reported
    assert "basket = 300" in loaded
    assert SOURCE_LINE in loaded
