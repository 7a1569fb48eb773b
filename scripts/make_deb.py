"""make_deb.py FOLDER: write there a Debian package of gdbext for this machine's release.

It uses the system's libraries. The collector is left out: Debian lacks the versions that it needs.
"""

from __future__ import annotations

import email.utils
import gzip
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

from package import ROOT, unpacked_wheel
from target_root import run

PRIVATE = Path("usr/lib/gdbext")
PYTHON = Path("usr/lib/python3/dist-packages")
LINKED_IN = """libarchive-dev libbz2-dev libcapstone-dev libiberty-dev libjsmn-dev
    liblzma-dev libxxhash-dev libzstd-dev nettle-dev zlib1g-dev"""
HARDENING = {"CPPFLAGS": "-D_FORTIFY_SOURCE=2", "LDFLAGS": "-Wl,-z,relro,-z,now"}
CONTROL = """\
Package: gdbext
Version: {version}
Architecture: {architecture}
Maintainer: {maintainer}
Installed-Size: {size}
Depends: {libraries}, python3 (>= 3.8)
Recommends: gdb (>= 12), elfutils
Built-Using: {built_using}
Section: devel
Priority: optional
Description: crash reports from core dumps, in gdb and in the shell
 gdbext finds a crash's symbols by build ID, shows every thread's frames, and
 says why the process died and which bug it is. This package has the gdbext
 command, the commands for gdb, the crash handler, the call tracer, and systemd
 units that send crashes to a collector. The units are not enabled.
"""
COPYRIGHT = """\
gdbext states no licence of its own. docs/licences.md here lists the
libraries that it uses.

Copyright {year} the gdbext maintainers, and the authors of these source packages,
whose code is linked in:

{sources}
"""
OVERRIDES = """\
# These are private copies, so that the engine cannot clash with the libraries in gdb's process.
gdbext: embedded-library *
# The units do nothing until /etc/gdbext/upload.env names a collector, so the user enables them.
gdbext: systemd-service-file-missing-install-key *
"""
SCRIPTS = {
    "postinst": '[ "$1" != configure ] || py3compile -p gdbext',
    "prerm": "py3clean -p gdbext",
}


def write(file: Path, text: str, mode: int = 0o644) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    content = text.encode()
    file.write_bytes(gzip.compress(content, 9, mtime=0) if file.suffix == ".gz" else content)
    file.chmod(mode)


def move(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    source.rename(destination)


def unpack_wheel(tree: Path, scratch: Path) -> str:
    """Returns its version."""
    wheel = unpacked_wheel({**os.environ, **HARDENING}, scratch)
    [data] = wheel.glob("*.data")
    move(wheel / "gdbext", tree / PYTHON / "gdbext")
    move(data / "scripts", tree / PRIVATE / "bin")
    move(data / "data/libexec", tree / PRIVATE / "libexec")
    move(data / "data/share", tree / "usr/share")
    return wheel.name.partition("-")[2]


def arrange(tree: Path) -> None:
    package, share = tree / PYTHON / "gdbext", tree / "usr/share"
    front = "#!/usr/bin/python3 -I\nfrom gdbext.shell import run_and_exit\n\nrun_and_exit()\n"
    write(tree / PRIVATE / "bin/.gdbext-python", front, 0o755)
    (tree / "usr/bin").mkdir()
    (tree / "usr/bin/gdbext").symlink_to("../lib/gdbext/bin/gdbext")
    for helper in (tree / PRIVATE / "libexec/gdbext").iterdir():
        copy = package / "lib" / helper.name
        copy.unlink()
        copy.symlink_to(os.path.relpath(helper, copy.parent))
    write(tree / "etc/gdb/gdbinit.d/gdbext.gdb", gdb_init_text())
    for unit in (package / "upload/systemd").iterdir():
        write(tree / "lib/systemd/system" / unit.name, unit.read_text())
    page = share / "man/man1/gdbext.1"
    write(page.with_suffix(".1.gz"), page.read_text())
    page.unlink()
    bash = share / "bash-completion/completions"
    move(bash / "gdbext.bash", bash / "gdbext")
    move(share / "zsh/site-functions", share / "zsh/vendor-completions")
    shutil.copytree(ROOT / "docs", share / "doc/gdbext/docs")
    for page in ("README.md", "CHANGELOG.md"):
        shutil.copy(ROOT / page, share / "doc/gdbext")
    write(share / "lintian/overrides/gdbext", OVERRIDES)


def gdb_init_text() -> str:
    loader = f"/{PYTHON}/gdbext/plugin/gdbext"
    return f"""\
# Loads gdbext's commands. This file stays when the package is removed.
python
import os
gdb.set_convenience_variable("_gdbext", os.path.exists({loader!r}))
end
if $_gdbext
source {loader}
end
"""


def strip_binaries(files: list[Path]) -> list[Path]:
    binaries = [file for file in files if file.read_bytes().startswith(b"\x7fELF")]
    for file in files:
        is_program = file.parent.name == "bin" or file.name == "gdbext-fetch"
        is_program |= file.parent.name == "demo" and not file.suffix
        file.chmod(0o755 if is_program else 0o644)
    run("strip", "--strip-unneeded", "--remove-section=.comment", *binaries)
    archives = [file for file in files if file.suffix == ".a"]
    run("strip", "--strip-debug", "--remove-section=.comment", *archives)
    return binaries


def describe(tree: Path, version: str, scratch: Path) -> None:
    name = os.environ.get("DEBFULLNAME", "gdbext maintainers")
    maintainer = f"{name} <{os.environ.get('DEBEMAIL', 'gdbext@example.org')}>"
    row = "--showformat=${source:Package} (= ${source:Version})\n"
    sources = sorted(set(run("dpkg-query", "--show", row, *LINKED_IN.split()).splitlines()))
    manuals, listing = tree / "usr/share/doc/gdbext", "\n".join(sources)
    write(manuals / "copyright", COPYRIGHT.format(year=time.strftime("%Y"), sources=listing))
    date = email.utils.formatdate(localtime=True)
    heading = f"gdbext ({version}) unstable; urgency=medium"
    write(manuals / "changelog.gz", f"{heading}\n\n  * See NEWS.gz.\n\n -- {maintainer}  {date}\n")
    write(manuals / "NEWS.gz", (ROOT / "CHANGELOG.md").read_text())

    files = sorted(file for file in tree.rglob("*") if file.is_file() and not file.is_symlink())
    binaries = strip_binaries(files)
    write(scratch / "debian/control", "Source: gdbext\n\nPackage: gdbext\nArchitecture: any\n")
    (tree / "DEBIAN").mkdir()  # by this, dpkg-shlibdeps knows the package's root
    libraries = run("dpkg-shlibdeps", "-O", "--warnings=0", *binaries, cwd=scratch)
    summed = [file.relative_to(tree) for file in files if tree / "etc" not in file.parents]
    sums = run("md5sum", *summed, cwd=tree)
    control = CONTROL.format(
        version=version,
        architecture=run("dpkg", "--print-architecture").strip(),
        maintainer=maintainer,
        size=sum(file.stat().st_size for file in files) // 1024,
        libraries=libraries.strip().partition("=")[2],
        built_using=", ".join(sources),
    )
    write(tree / "DEBIAN/control", control)
    write(tree / "DEBIAN/md5sums", sums)
    write(tree / "DEBIAN/conffiles", "/etc/gdb/gdbinit.d/gdbext.gdb\n")
    for script, command in SCRIPTS.items():
        write(tree / "DEBIAN" / script, f"#!/bin/sh\nset -e\n{command}\n", 0o755)


def main(folder: str) -> None:
    os.umask(0o022)
    Path(folder).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        tree = scratch / "tree"
        version = unpack_wheel(tree, scratch)
        arrange(tree)
        describe(tree, version, scratch)
        run("dpkg-deb", "--build", "--root-owner-group", tree, scratch)
        [package] = scratch.glob("*.deb")
        print(shutil.copy(package, folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
