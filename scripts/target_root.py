"""The headers and static libraries for building gdbext for one processor, from Debian's packages.

They are unpacked into the user's cache. Nothing is installed, and apt's own lists stay as they are.
"""

from __future__ import annotations

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator, NamedTuple

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gdbext-build"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
OLDEST_GLIBC = "2.28"
OBJECTS_ONLY = ("AR=true", "RANLIB=true")
ROW = "${Package} ${source:Package}=${source:Version}\n"
# Their code ends up in the result, so their copyright files go with it.
LINKED = """libarchive-dev libbz2-dev libcapstone-dev libdeflate-dev libdw-dev libelf-dev
    libiberty-dev libinih-dev libisal-dev libjsmn-dev liblz4-dev liblzma-dev libmd-dev
    libseccomp-dev libxxhash-dev libzstd-dev nettle-dev zlib1g-dev""".split()  # noqa: SIM905
NOT_LINKED = ["libdebuginfod-dev", "libdebuginfod1"]


class Processor(NamedTuple):
    name: str  # as `uname -m` and wheels have it
    debian: str
    triplet: str
    conda: str | None


PROCESSORS = {
    each.name: each
    for each in (
        Processor("x86_64", "amd64", "x86_64-linux-gnu", "linux-64"),
        Processor("aarch64", "arm64", "aarch64-linux-gnu", "linux-aarch64"),
        Processor("armv7l", "armhf", "arm-linux-gnueabihf", None),
    )
}


def run(*command: str | Path, cwd: Path | None = None) -> str:
    return subprocess.check_output(command, text=True, cwd=cwd)


@contextmanager
def once(name: str, recipe: object) -> Iterator[tuple[Path, bool]]:
    """A folder in the cache, and whether it has yet to be filled."""
    folder = CACHE / f"{name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:8]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        is_new = not (folder / "ready").exists()
        if is_new:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
        yield folder, is_new
        (folder / "ready").touch()


def apt_get(state: Path, processor: Processor, kind: str, *arguments: str) -> None:
    """Runs it in `state`, on Debian's own archives. `kind` is deb or deb-src."""
    listing = run("apt-get", "indextargets", "--format", "$(REPO_URI) $(RELEASE)", "Origin: Debian")
    lines = sorted({f"{kind} [signed-by={KEYRING}] {line} main\n" for line in listing.splitlines()})
    if not lines:
        raise SystemExit("This needs Debian's package lists; run `sudo apt-get update` on Debian.")
    (state / "sources.list").write_text("".join(lines))
    (state / "lists").mkdir()
    settings = {
        "Dir::Etc::SourceList": state / "sources.list",
        "Dir::Etc::SourceParts": os.devnull,
        "Dir::State::Lists": state / "lists",
        "Dir::State::status": os.devnull,
        "Dir::Cache": state,
        "APT::Architecture": processor.debian,
        "APT::Architectures": processor.debian,
        "APT::Sandbox::User": "root",
        "Acquire::Languages": "none",
    }
    command = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in settings.items())]
    run(*command, "update", "--error-on=any")
    run(*command, *arguments, cwd=state)
    shutil.rmtree(state / "lists")


def own_versions(packages: list[str]) -> str:
    """Part of a recipe, so that upgrading this machine's libraries renews the others too."""
    return run("dpkg-query", "--show", *packages)


def _build_isal(processor: Processor, root: Path) -> None:
    """Debian has only a shared library of it."""
    state = root / "isal"
    state.mkdir()
    apt_get(state, processor, "deb-src", "source", "libisal")
    [source] = state.glob("libisal-*/")
    tools = (f"CC={processor.triplet}-gcc -fPIC", f"AR={processor.triplet}-ar")
    code = "base_aliases" if processor.name == "armv7l" else processor.name  # plain C, or assembly
    settings = ("units=igzip", f"host_cpu={code}", "DEBUG=", "DEBUG_nasm=")
    run("make", "-s", f"-j{os.cpu_count()}", "-f", "Makefile.unx", *tools, *settings, cwd=source)
    (source / "bin/isa-l.a").rename(root / "usr/lib" / processor.triplet / "libisal.a")
    shutil.rmtree(state)


def libraries(processor: Processor) -> Path:
    """A tree with usr/include and usr/lib, and a list of its packages."""
    python = "libpython3.{}-dev".format(*re.findall(r" 3\.(\d+)", run("/usr/bin/python3", "-V")))
    packages = [*LINKED, *NOT_LINKED, python]
    with once(f"libraries-{processor.name}", own_versions(packages)) as (root, is_new):
        if is_new:
            apt_get(root, processor, "deb", "download", *packages)
            rows = []
            for package in sorted(root.glob("*.deb")):
                run("dpkg-deb", "--extract", package, root)
                rows.append(run("dpkg-deb", "--show", f"--showformat={ROW}", package))
                package.unlink()
            (root / "packages").write_text("".join(rows))
            _build_isal(processor, root)
    return root


def old_glibc(processor: Processor) -> Path:
    """A system root with the oldest glibc that the wheels support."""
    package = f"sysroot_{processor.conda}={OLDEST_GLIBC}"
    with once(f"glibc-{processor.name}", package) as (folder, is_new):
        if is_new:
            channel = ("--override-channels", "--channel", "conda-forge")
            run("micromamba", "create", "-qy", "--prefix", folder / "conda", *channel, package)
    return next(folder.glob("conda/*/sysroot"))


def _build_elfutils(
    source: Path, processor: Processor, settings: list[str]
) -> dict[str, list[Path]]:
    left_out = ("nls", "debuginfod", "libdebuginfod", "dependency-tracking", "symbol-versioning")
    options = [f"--host={processor.triplet}", *(f"--disable-{each}" for each in left_out)]
    run("./configure", "--quiet", *options, *settings, cwd=source)
    parts = {
        "libelf": ["lib", "libelf"],
        "libdw": ["libcpu", "backends", "libebl", "libdwfl", "libdwelf", "libdw"],
    }
    objects: dict[str, list[Path]] = {library: [] for library in parts}
    for library, folders in parts.items():
        for part in folders:
            name = {"lib": "libeu", "backends": "libebl_backends_pic"}.get(part, f"{part}_pic")
            run("make", "-s", f"-j{os.cpu_count()}", *OBJECTS_ONLY, f"{name}.a", cwd=source / part)
            objects[library] += (source / part).glob("*.o" if part == "lib" else "*.os")
    return objects


def rebuilt_libraries(processor: Processor, env: dict[str, str]) -> Path:
    """A folder with libdw.a, libelf.a and libbz2.a, from Debian's sources.

    Debian's own cannot go into a shared object. The linker refuses their thread-local variables on
    x86-64, and silently gets them wrong on AArch64.
    """
    flags = f"-O2 -fPIC -Wno-error {env.get('CFLAGS', '')}"
    settings = [f"{name}={env[name]}" for name in ("CC", "CPPFLAGS", "LDFLAGS")]
    versions = own_versions(["libdw-dev", "libbz2-dev"])
    recipe = (versions, settings, flags, Path(__file__).read_text())
    with once(f"rebuilt-{processor.name}", recipe) as (root, is_new):
        if not is_new:
            return root
        apt_get(root, processor, "deb-src", "source", "elfutils", "bzip2")
        [elfutils], [bzip2] = root.glob("elfutils-*/"), root.glob("bzip2-*/")
        objects = _build_elfutils(elfutils, processor, [*settings, f"CFLAGS={flags}"])
        run(
            "make",
            "-s",
            *settings,
            f"CFLAGS={flags}",
            *OBJECTS_ONLY,
            "libbz2.a",
            cwd=bzip2,
        )
        for library, files in {**objects, "libbz2": bzip2.glob("*.o")}.items():
            run(env["AR"], "rcs", root / f"{library}.a", *files)
        shutil.rmtree(elfutils)
        shutil.rmtree(bzip2)
    return root
