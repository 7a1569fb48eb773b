"""Every way to install gdbext, each used from outside the checkout."""

import itertools
import os
import re
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from gdbext.paths import PACKAGE
from support.handler import without_core
from support.hosts import PROCESSORS, QUICKLY, package
from support.markdown import assert_has_the_manual
from support.pythons import interpreter
from support.tools import PROGRAMS, ROOT, run, shell

PIP = (sys.executable, "-m", "pip")
ON_EVERY_SYSTEM = re.compile(r"(libc|libdl|libpthread|librt|ld-linux[\w-]*|linux-vdso)\.so")


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """The working tree's tracked files, as a repository of their own."""
    folder = tmp_path_factory.mktemp("repository")
    shell(f"git ls-files -z | xargs -0 cp --parents -t {folder}", ROOT)
    shell(
        "git init -q; git add -A; git -c user.name=test -c user.email=test@invalid commit -qm all",
        folder,
    )
    return folder


@pytest.fixture(scope="session")
def wheel(repository, tmp_path_factory):
    """Built as `make wheel` does."""
    if os.environ.get("TEST_WITHOUT_CONDA"):
        pytest.skip("needs conda-forge's old glibc; put micromamba on PATH to run it")
    folder = tmp_path_factory.mktemp("packages")
    env = {**QUICKLY, "XDG_CACHE_HOME": package.target_root.CACHE.parent}
    run(
        sys.executable,
        repository / "scripts/package.py",
        "wheel",
        folder,
        "x86_64",
        env=env,
        timeout=600,
    )
    return next(folder.glob("gdbext-*-cp38-abi3-manylinux_2_28_x86_64.whl"))


@pytest.fixture(scope="session")
def from_wheel(wheel, tmp_path_factory):
    """The `gdbext` command that pipx makes of the wheel."""
    folder = tmp_path_factory.mktemp("pipx")
    places = {f"PIPX_{name}": folder / name for name in ("HOME", "BIN_DIR", "MAN_DIR")}
    run("pipx", "install", wheel, env=places, timeout=300)
    return folder / "BIN_DIR/gdbext"


def path_of(command, name):
    return Path(run(command, "path", name).stdout.strip())


def served(case, folder):
    """The environment of the main job: a stripped program's symbols have to be downloaded."""
    build_id = case.report()["modules"][0]["build_id"]
    shell(f"install -D {case.folder}/symbols/* store/buildid/{build_id}/debuginfo", folder)
    return {"DEBUGINFOD_URLS": f"file://{folder}/store", "XDG_CACHE_HOME": folder / "empty cache"}


def report_in_gdb(command, program, case, folder, env=None):
    script = ("-x", path_of(command, "loader"), "-ex", f"crash-report {case.zst}")
    env = {**served(case, folder), **(env or {})}
    return run(program, "-nx", "-batch", *script, cwd="/", env=env)


def test_the_wheel_and_gdb_keep_to_their_own_libraries(from_wheel, any_gdb, corpus, tmp_path):
    trace = {"LD_BIND_NOW": 1, "LD_DEBUG": "bindings", "LD_DEBUG_OUTPUT": tmp_path / "bindings"}
    trace["LD_PRELOAD"] = "libcapstone.so"  # as another gdb extension may have loaded it
    done = report_in_gdb(from_wheel, any_gdb, corpus("binary-deleted"), tmp_path, trace)
    assert "t_touch" in done.stdout
    assert "table[...] is null" in done.stdout

    def is_ours(file):
        return file.endswith(("/_native.abi3.so", "-capstone.so"))

    log = "".join(file.read_text() for file in tmp_path.glob("bindings.*"))
    bindings = re.findall(r"binding file (.*) \[0\] to (.*) \[0\]: \w+ symbol `(\w+)'", log)
    assert "malloc" in {symbol for user, _, symbol in bindings if is_ours(user)}
    crossing = [
        (user, owner, symbol)
        for user, owner, symbol in bindings
        if is_ours(user) != is_ours(owner)
        and not ON_EVERY_SYSTEM.match(os.path.basename(owner))
        and not symbol.startswith(("Py", "_Py"))
    ]
    assert not crossing


def test_the_wheel_needs_only_what_gdb_does(from_wheel):
    package = path_of(from_wheel, "handler").parents[1]
    assert from_wheel.read_bytes().startswith(b"\x7fELF")
    for file in (from_wheel, package / "_native.abi3.so", *package.glob("lib/*.so")):
        for line in run("ldd", file).stdout.splitlines():
            assert ON_EVERY_SYSTEM.search(line), (file, line)
    needed = run("patchelf", "--print-needed", package / "lib/gdbext-fetch").stdout.split()
    assert [name for name in needed if not ON_EVERY_SYSTEM.match(name)] == ["libdebuginfod.so.1"]


def test_the_wheel_runs_on_the_oldest_glibc(from_wheel, corpus, tmp_path):
    prefix = from_wheel.resolve().parents[1]
    assert package.newest_glibc_needed(path_of(from_wheel, "handler").parents[1]) <= (2, 28)
    root, case = tmp_path / "root", corpus("binary-deleted")
    old = package.target_root.old_glibc(PROCESSORS["x86_64"])
    shell(
        f"mkdir -p root/bin; cp -rL {old}/lib64/ root/lib64; cp {old}/usr/bin/getconf root/bin",
        tmp_path,
    )
    shell(
        f"cp {prefix}/bin/gdbext bin; cp -r {prefix}/libexec {case.zst} {case.folder}/symbols .",
        root,
    )
    shutil.copy(path_of(from_wheel, "handler"), root)
    inside = ("unshare", "--map-root-user", f"--root={root}")
    assert run(*inside, "/bin/getconf", "GNU_LIBC_VERSION").stdout == "glibc 2.28\n"
    text = run(*inside, "/bin/gdbext", "report", "core.zst", "--symbols", "symbols").stdout
    assert "table[...] is null" in text
    flags = (*package.flags_of(PROCESSORS["x86_64"], old), ["-D_GNU_SOURCE", "-pthread", "-ldl"])
    run(
        "gcc",
        PROGRAMS / "handler/crashes.c",
        *itertools.chain(*flags),
        "-o",
        root / "app",
        cwd=tmp_path,
    )
    preloading = ("/lib64/ld-linux-x86-64.so.2", "/app", "overflow-thread")
    env = {"LD_PRELOAD": "/libgdbext-handler.so"}
    assert "crash SIGSEGV" in run(*without_core(*inside, *preloading), env=env, status=-11).stderr


def test_the_wheels_executable_downloads(from_wheel, corpus, tmp_path):
    case = corpus("binary-deleted")
    text = run(from_wheel, "report", case.zst, env=served(case, tmp_path)).stdout
    assert "t_touch" in text
    assert "table[...] is null" in text


def test_the_wheel_reads_archives_in_the_shell_and_in_gdb(from_wheel, corpus, tmp_path):
    case = corpus("binary-deleted")
    shell(f"zip -qj -Z bzip2 a.zip {case.zst} {case.folder}/symbols/*", tmp_path)
    assert "t_touch" in run(from_wheel, "report", tmp_path / "a.zip").stdout
    script = ("-x", path_of(from_wheel, "loader"), "-ex", f"crash-report {tmp_path}/a.zip")
    assert "t_touch" in run("gdb", "-nx", "-batch", *script, cwd="/").stdout


def test_the_wheels_handler_reports_a_crash(from_wheel):
    done = run(from_wheel, "run", "--", "sh", "-c", "ulimit -c 0; kill -SEGV $$", status=-11)
    assert "died of SIGSEGV" in done.stderr


def test_without_libdebuginfod_reports_go_on_and_doctor_names_it(from_wheel, corpus, tmp_path):
    environment = tmp_path / "copy"
    shutil.copytree(path_of(from_wheel, "handler").parents[2], environment)
    absent = ("--replace-needed", "libdebuginfod.so.1", "libdebuginfod.so.99")
    run("patchelf", *absent, environment / "gdbext/lib/gdbext-fetch")
    command = (sys.executable, "-m", "gdbext")
    options = {"cwd": environment, "env": {"DEBUGINFOD_URLS": f"file://{tmp_path}"}}
    text = run(*command, "report", corpus("binary-deleted").zst, **options).stdout
    assert "SIGSEGV" in text
    assert "run `gdbext doctor`" in text
    assert "apt-get install libdebuginfod1" in run(*command, "doctor", status=1, **options).stdout


def test_the_wheel_has_a_notice_for_each_library_and_the_manual_lists_it(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    notices = [os.path.basename(name) for name in names if "/licenses/bundled/" in name]
    assert {"LGPL-3", "GPL-3", "README"} <= set(notices)
    for name in package.target_root.LINKED:
        assert f"{name}.copyright" in notices
        assert re.sub("^lib|(1g)?-dev", "", name) in (ROOT / "docs/licences.md").read_text().lower()


def test_the_sdist_has_the_whole_manual(wheel, tmp_path):
    run("tar", "-xf", *wheel.parent.glob("*.tar.gz"), "--strip-components=1", cwd=tmp_path)
    assert_has_the_manual(tmp_path)


@pytest.mark.slow
def test_from_a_git_url(repository, corpus, tmp_path):
    environment = tmp_path / "with space"
    url = f"git+file://{repository}"
    run(sys.executable, "-m", "venv", "--without-pip", environment)
    # With build isolation, as users have it, so that an undeclared build requirement shows.
    run(*PIP, "--python", environment / "bin/python", "install", url, env=QUICKLY, timeout=600)
    command = environment / "bin/gdbext"
    assert environment in path_of(command, "loader").parents
    assert "t_touch" in report_in_gdb(command, "gdb", corpus("binary-deleted"), tmp_path).stdout
    env = served(corpus("binary-deleted"), tmp_path)
    assert "t_touch" in run(command, "report", corpus("binary-deleted").zst, env=env).stdout
    found = run("man", "-w", "gdbext", env={"PATH": f"{environment}/bin:/usr/bin", "MANPATH": ""})
    assert found.stdout.strip() == f"{environment}/share/man/man1/gdbext.1"


def test_the_oldest_python_and_its_older_shtab_generate_the_help(tmp_path):
    python = interpreter("3.8")
    run(python, "-m", "pip", "install", "--target", tmp_path, "shtab")
    shutil.copy(Path(PACKAGE, "_native.abi3.so"), tmp_path)
    script = ROOT / "scripts/generate_help.py"
    run(python, "-B", script, tmp_path / "help", env={"PYTHONPATH": tmp_path})
    assert "--symbols" in (tmp_path / "help/gdbext.bash").read_text()


def test_a_missing_header_names_its_package(repository, tmp_path):
    shell("cp -rs /usr/include .; rm include/libdeflate.h", tmp_path)
    flags = f"-nostdinc -isystem {tmp_path}/include"
    done = run(
        sys.executable, "setup.py", "build_ext", cwd=repository, env={"CFLAGS": flags}, status=1
    )
    assert "sudo apt-get install libdeflate-dev" in done.stderr


def test_without_a_compiler_every_package_is_named_at_once(repository):
    env = {"CC": "/nonexistent/cc"}
    done = run(sys.executable, "setup.py", "build_ext", cwd=repository, env=env, status=1)
    assert re.search("apt-get install build-essential .*libdw-dev", done.stderr)
