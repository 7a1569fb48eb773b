"""bundle_wheel.py WHEEL FOLDER: write there a wheel that brings its libraries with it.

gdb has its own libdw, libelf and xz loaded, and the loader takes a symbol from the first
library that has it, whatever soname was asked for. So the copies' symbols are renamed too. Static
linking would hide them as well, but Debian's libdw.a and libelf.a cannot go into a shared object.
"""

from __future__ import annotations

import re
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

MULTIARCH = sysconfig.get_config_var("MULTIARCH")
PREFIX = "gdbext_bundled_"
# It comes with gdb, and the system keeps its curl, TLS library and certificates up to date.
LEFT_TO_THE_SYSTEM = "libdebuginfod.so.1"
LINKED_STATICALLY = [
    "libarchive-dev",
    "libcapstone-dev",
    "libiberty-dev",
    "libjsmn-dev",
    "libxxhash-dev",
    "libzstd-dev",
    "nettle-dev",
    "zlib1g-dev",
]
NOTICE = f"""\
This wheel holds code from the packages below. Each one's copyright file is in this folder, with
the licence texts that it refers to. `apt-get source SOURCE=VERSION` gives its source.

libiberty, jsmn, xxHash and zstd are part of gdbext/_native.abi3.so. The others are in gdbext.libs,
changed only by patchelf: each has a new soname and search path, and its symbols start with
`{PREFIX}`. The `gdbext` executable has them linked in, and zlib too.
Capstone is libgdbext-capstone.so. libarchive and Nettle are in libgdbext-archive.so, with copies of
zlib, libbz2, liblzma and zstd.
To use other versions of any of them, build gdbext from its source.

PACKAGE SOURCE=VERSION
"""


def run(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def rename_symbols(tree: Path, table: Path) -> None:
    libraries = sorted((tree / "gdbext.libs").iterdir())
    listing = run("nm", "--dynamic", "--defined-only", "--portability", *libraries)
    # Those of type A name symbol versions, and `_end` and its like are the linker's.
    names = set(re.findall(r"^(\w+)\S* [B-Za-z] ", listing, re.MULTILINE))
    names -= {"_init", "_fini", "_end", "_edata", "__bss_start"}
    table.write_text("".join(f"{name} {PREFIX}{name}\n" for name in sorted(names)))
    for file in (*libraries, tree / "gdbext/_native.abi3.so"):
        run("patchelf", "--rename-dynamic-symbols", table, file)


def package_of(library: Path) -> str:
    """The wheel's SBOM will not do: it lacks the libraries that dpkg lists under /lib."""
    original = re.sub(r"-[0-9a-f]{8}(?=\.)", "", library.name)
    try:
        return run("dpkg-query", "--search", f"*/{MULTIARCH}/{original}").partition(":")[0]
    except (FileNotFoundError, subprocess.CalledProcessError):
        sys.exit(f"{original} is from no Debian package, so it has no notice; build on Debian.")


def add_notices(tree: Path) -> None:
    packages = sorted([*map(package_of, tree.glob("gdbext.libs/*")), *LINKED_STATICALLY])
    [metadata] = tree.glob("*.dist-info")
    folder = metadata / "licenses/bundled"
    folder.mkdir(parents=True)
    for package in packages:
        text = Path("/usr/share/doc", package, "copyright").read_bytes()
        (folder / f"{package}.copyright").write_bytes(text)
        for name in re.findall(r"common-licenses/([\w.-]*\w)", text.decode(errors="replace")):
            (folder / name).write_bytes(Path("/usr/share/common-licenses", name).read_bytes())
    row = "${Package} ${source:Package}=${source:Version}\n"
    rows = run("dpkg-query", "--show", "--showformat", row, *packages)
    (folder / "README").write_text(NOTICE + rows)


def bundle(wheel: Path, destination: Path, scratch: Path) -> None:
    run("auditwheel", "repair", "--exclude", LEFT_TO_THE_SYSTEM, "--wheel-dir", scratch, wheel)
    run("wheel", "unpack", "--dest", scratch / "unpacked", *scratch.glob("*.whl"))
    [tree] = (scratch / "unpacked").iterdir()
    if (tree / "gdbext.scripts").exists():  # auditwheel has put a Python script in its place
        sys.exit("The executable needs libraries; build with GDBEXT_LINK_STATICALLY=1.")
    rename_symbols(tree, scratch / "names")
    add_notices(tree)
    destination.mkdir(parents=True, exist_ok=True)
    run("wheel", "pack", "--dest-dir", destination, tree)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        bundle(Path(sys.argv[1]), Path(sys.argv[2]), Path(temporary))
