"""Linking the crash handler into a program, for this machine and for others."""

import re
import shutil
from signal import SIGABRT, SIGSEGV

import pytest

from gdbext.paths import PACKAGE
from support.handler import LIBRARY, SOURCES, STATIC, build, chain, launch, only_crash, only_dump
from support.tools import ROOT, functions, gdbext, report, run


def check_overflow_in_thread(*command):
    crash = only_crash(launch(*command, "overflow-thread", dies_of=SIGSEGV))
    assert chain(crash.frames)[-1] == "t_overflowing_thread"


def test_gdbext_path_names_the_library():
    assert gdbext("path", "handler").stdout == f"{LIBRARY}\n"


def test_only_the_interface_is_visible():
    interface = {"gdbext_handler_install", "gdbext_handler_protect_thread"}
    set_user = {"setuid", "seteuid", "setreuid", "setresuid"}
    for arguments, more in ((("-D", LIBRARY), set_user), ((STATIC[1],), ())):
        listing = run("nm", "--defined-only", "--extern-only", *arguments).stdout
        names = set(re.findall(r"^\w+ \w (\S+)$", listing, re.MULTILINE))
        assert names == {
            *interface,
            *more,
            "pthread_create",
            "thrd_create",
            "mlockall",
            "prctl",
            "sigaltstack",
            "sigaction",
            "signal",
        }


@pytest.mark.parametrize("static", [(), ("--static",)], ids=["shared", "static"])
def test_pkg_config_from_a_moved_installation(tmp_path, static):
    assert gdbext("path", "pkgconfig").stdout == f"{PACKAGE}/pkgconfig\n"
    for part in ("pkgconfig", "include", "lib"):
        shutil.copytree(f"{PACKAGE}/{part}", tmp_path / "moved" / part)
    env = {"PKG_CONFIG_PATH": tmp_path / "moved/pkgconfig"}
    flags = run("pkg-config", "--cflags", "--libs", *static, "gdbext-handler", env=env).stdout
    assert PACKAGE not in flags
    versions = run("pkg-config", "--modversion", "gdbext-handler", "gdbext-tracer", env=env).stdout
    assert set(versions.split()) == {gdbext("--version").stdout.split()[1]}
    program = build(tmp_path, "crashes.c", "-DLINKED", *static, *flags.split())
    check_overflow_in_thread(program)
    crash = only_crash(launch(program, "assert", dies_of=SIGABRT))
    assert chain(crash.frames) == ["t_assert", "main"]
    assert "zero == 42" in crash.text["abort-message"]


def test_cmake_targets(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(f"""
cmake_minimum_required(VERSION 3.13)
project(app C)
find_package(gdbext REQUIRED PATHS "{PACKAGE}/cmake")
add_compile_definitions(LINKED _GNU_SOURCE)
foreach(target handler handler_static)
  add_executable(with_${{target}} "{SOURCES}/crashes.c")
  target_link_libraries(with_${{target}} PRIVATE gdbext::${{target}})
endforeach()
""")
    run("cmake", "-S", tmp_path, "-B", tmp_path / "build")
    run("cmake", "--build", tmp_path / "build")
    check_overflow_in_thread(tmp_path / "build/with_handler")
    check_overflow_in_thread(tmp_path / "build/with_handler_static")


def test_the_header_serves_cxx_and_threads_that_began_earlier(tmp_path):
    program = build(tmp_path, "early_thread.cc", "-Wall", "-Werror", "-pedantic", *STATIC)
    assert launch(program, dies_of=SIGSEGV).stderr == ""
    crash = only_crash(launch(program, "protect", dies_of=SIGSEGV))
    assert crash.skips[0]["cycle"] == "1"


TOOLCHAINS = {
    "aarch64": ("aarch64-linux-gnu-gcc", "-mbranch-protection=standard"),
    "arm": ("arm-linux-gnueabihf-gcc", "-funwind-tables"),
    "i386": ("i686-linux-gnu-gcc",),
    "x86_64": ("musl-gcc",),
}
EMULATORS = {
    "aarch64": ("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"),
    "arm": ("qemu-arm", "-L", "/usr/arm-linux-gnueabihf"),
}


@pytest.fixture(scope="module", params=TOOLCHAINS)
def foreign(request, tmp_path_factory):
    """The architecture, and the command of a program that was built with the handler's sources."""
    folder = tmp_path_factory.mktemp(request.param)
    compiler, *flags = TOOLCHAINS[request.param]
    flags += ["-O2", "-D_GNU_SOURCE", f"-I{ROOT}/csrc", f"-I{ROOT}/gdbext/include"]
    sources = [*ROOT.glob("csrc/preload/handler/*.c"), *ROOT.glob("csrc/layout/*.c")]
    run(compiler, *flags, "-Wall", "-Werror", "-c", *sources, cwd=folder)
    objects = sorted(folder.glob("*.o"))
    program = build(folder, "crashes.c", "-DLINKED", *flags, *objects, compiler=compiler)
    return request.param, (*EMULATORS.get(request.param, ()), program)


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("null-call", ["t_null_call", "main"]),
        ("in-signal-handler", ["t_inner", "t_outer", "t_handler", "t_in_signal_handler", "main"]),
    ],
)
def test_stacks_on_other_machines(foreign, mode, expected):
    arch, command = foreign
    crash = only_crash(launch(*command, mode, dies_of=SIGSEGV))
    assert crash.fields["arch"] == arch
    if arch == "x86_64":  # musl has no unwind tables, so a stack ends where it enters libc
        expected = expected[:3]
    assert chain(crash.frames) == expected


def test_overflow_on_other_machines(foreign):
    check_overflow_in_thread(*foreign[1])


def test_dumps_of_other_machines(foreign, tmp_path):
    arch, command = foreign
    launch(*command, "threads", 2, dies_of=SIGSEGV, env={"GDBEXT_DUMP_DIR": tmp_path})
    result = report(only_dump(tmp_path))
    assert result["process"]["arch"] == arch
    assert chain(functions(result["threads"][0])) == ["t_inlined", "t_inner", "t_outer", "main"]
    others = sorted(chain(functions(thread)) for thread in result["threads"][1:])
    assert others == [["t_sleeper"], ["t_sleeper"], ["t_spinner"]]
