"""The Debian package in a fresh root, and the wheel for AArch64. `make test-hosts` runs these."""

import shutil
import sys
import zipfile
from importlib import metadata

import pytest

from support.guides import GUIDES, follow, packages_of
from support.hosts import PROCESSORS, package
from support.markdown import assert_has_the_manual
from support.tools import ROOT, run

pytestmark = pytest.mark.timeout(1500)


@pytest.fixture(scope="module")
def deb(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deb")
    run(sys.executable, ROOT / "scripts/make_deb.py", folder, timeout=900)
    return next(folder.glob("gdbext_*.deb"))


def test_lintian_finds_nothing(deb):
    assert run("lintian", "--fail-on", "error,warning", deb, timeout=600).stdout.count("W: ") == 0


def fresh_root(root, deb, *packages):
    """Returns a function that runs a script there."""
    listing = run("apt-get", "indextargets", "--format", "$(RELEASE) $(REPO_URI)", "Origin: Debian")
    release, mirror = listing.stdout.split()[:2]
    included = f"--include={','.join(packages)},{deb}"
    hook = "--hook-dir=/usr/share/mmdebstrap/hooks/file-mirror-automount"
    run("mmdebstrap", "--variant=apt", hook, included, release, root, mirror, timeout=1200)
    enter = ("unshare", "--map-root-user", "--pid", "--fork", "--mount-proc", f"--root={root}")
    env = ("env", "-i", "PATH=/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/root")
    return lambda script, shell="sh -ec": run(*enter, *env, *shell.split(), script).stdout


def test_the_guides_in_a_fresh_root(deb, tmp_path):
    """While a guide runs, the programs of the packages that only others name are disabled."""
    root, manual = tmp_path / "root", "usr/share/doc/gdbext"
    named = {guide: set(packages_of(guide)) for guide in GUIDES}
    everything = set().union(*named.values())
    inside = fresh_root(root, deb, *everything)
    assert_has_the_manual(root / manual)
    for guide, packages in named.items():
        if "collector serve" in guide.read_text():  # what `pipx install '.[collector]'` adds
            extra = [each.partition(";")[0] for each in metadata.requires("gdbext")]
            [site] = root.glob("usr/local/lib/python3*/dist-packages")
            run(sys.executable, "-m", "pip", "install", "--target", site, *extra, timeout=600)
        others = " ".join(everything - packages)
        programs = inside(f"dpkg --listfiles {others} | grep ^/usr/bin/.").split()
        inside(f"chmod -x {' '.join(programs)}; rm -rf /tmp/demo; cp -r /{manual}/docs/demo /tmp")
        follow(guide, lambda script: inside(f"cd /tmp/demo\n{script}", "bash -c"))
        inside(f"chmod +x {' '.join(programs)}")


def test_the_main_job_in_a_fresh_root(deb, corpus, tmp_path):
    case, root = corpus("binary-deleted"), tmp_path / "root"
    inside = fresh_root(root, deb, "gdb", "man-db")
    shutil.copy(case.zst, root)
    shutil.copytree(case.folder / "symbols", root / "symbols")
    for command in ("gdbext report", "gdb -batch -ex 'crash-report {}'"):
        arguments = "core.zst --symbols symbols"
        text = inside(command.format(arguments) if "{" in command else f"{command} {arguments}")
        assert "t_touch" in text
        assert "table[...] is null" in text
    crash = "gdbext run --dump-dir dumps -- sh -c 'ulimit -c 0; kill -SEGV $$' 2>&1 || true"
    assert "died of SIGSEGV" in inside(crash)
    assert "1 dump" in inside("gdbext triage dumps || true")
    assert inside("man -w gdbext") == "/usr/share/man/man1/gdbext.1.gz\n"
    assert (root / "lib/systemd/system/gdbext-upload.service").exists()
    assert inside("dpkg --remove gdbext >/dev/null; gdb -batch -ex 'p 1' 2>&1") == "$1 = 1\n"
    assert not (root / "usr/lib/python3/dist-packages/gdbext").exists()


def test_the_wheel_for_aarch64_runs_on_the_oldest_glibc(corpus, tmp_path):
    run(sys.executable, ROOT / "scripts/package.py", "wheel", tmp_path, "aarch64", timeout=1200)
    [wheel] = tmp_path.glob("*-manylinux_2_28_aarch64.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path)
    [data] = tmp_path.glob("*.data")
    (data / "scripts").rename(data / "data/bin")
    program = data / "data/bin/gdbext"
    program.chmod(0o755)
    root = package.target_root.old_glibc(PROCESSORS["aarch64"])
    case = corpus("binary-deleted")
    emulator = ("qemu-aarch64", "-L", root, "-E", f"LD_LIBRARY_PATH={root}/lib64")
    text = run(*emulator, program, "report", case.zst, *case.symbols).stdout
    assert "table[...] is null" in text
    relocations = run("readelf", "--relocs", tmp_path / "gdbext/_native.abi3.so").stdout
    assert "TLSDESC" in relocations  # libelf's error code is in this library's own block
