"""package.py {static,wheel} FOLDER PROCESSOR...: build gdbext for other machines.

Both kinds have Debian's libraries linked in. `static` is one executable that needs nothing else.
A wheel needs only glibc, and libdebuginfod for downloads.
"""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import target_root
from target_root import PROCESSORS, Processor, run

ROOT = Path(__file__).resolve().parents[1]
NOTICE = """\
gdbext has code from the Debian packages below linked into it. Each one's copyright file is in this
folder, with the licence texts that it refers to. `apt-get source SOURCE=VERSION` gives its source.
To use other versions of any of them, build gdbext from its source.

PACKAGE SOURCE=VERSION
"""


def flags_of(processor: Processor, glibc: Path | None = None) -> tuple[list[str], list[str]]:
    """For the compiler and the linker. Without `glibc`, the compiler's own is used."""
    root = target_root.libraries(processor)
    folder = root / "usr/lib" / processor.triplet
    includes = [root / "usr/include", root / "usr/include" / processor.triplet]
    compiling, linking = [], [f"-L{folder}"]
    if glibc:
        # A cross compiler's own folders would come before those of --sysroot.
        own = run(f"{processor.triplet}-gcc", "-print-file-name=include").strip()
        includes += [Path(own), glibc / "usr/include"]
        compiling += ["-nostdinc"]
        linking += [f"--sysroot={glibc}", f"-B{glibc}/usr/lib64", f"-L{glibc}/usr/lib64"]
    return [*compiling, *(f"-isystem{each}" for each in includes)], linking


def environment_of(processor: Processor, flags: tuple[list[str], list[str]]) -> dict[str, str]:
    tools = {"CC": "gcc", "AR": "ar", "OBJCOPY": "objcopy"}
    return {
        **os.environ,
        **{name: f"{processor.triplet}-{tool}" for name, tool in tools.items()},
        "CPPFLAGS": shlex.join(flags[0]),
        "LDFLAGS": shlex.join(flags[1]),
    }


def write_notices(processor: Processor, folder: Path, *more: str) -> None:
    """The copyright files are this machine's, whose packages have the same versions."""
    folder.mkdir(parents=True, exist_ok=True)
    for package in (*target_root.LINKED, *more):
        text = Path("/usr/share/doc", package, "copyright").read_bytes()
        (folder / f"{package}.copyright").write_bytes(text)
        for name in re.findall(r"common-licenses/([\w.-]*\w)", text.decode(errors="replace")):
            shutil.copyfile(Path("/usr/share/common-licenses", name), folder / name)
    rows = (target_root.libraries(processor) / "packages").read_text().splitlines(keepends=True)
    rows = [row for row in rows if row.split()[0] in target_root.LINKED]
    rows += [run("dpkg-query", "--show", f"--showformat={target_root.ROW}", each) for each in more]
    (folder / "README").write_text(NOTICE + "".join(rows))


def link_statically(env: dict[str, str], folder: Path, scratch: Path) -> None:
    """Writes `folder`/gdbext. Its objects stay in `scratch`."""
    settings = scratch / "setup.cfg"
    settings.write_text(f"[build]\nbuild_base = {scratch}\n")
    env = {**env, "GDBEXT_LINK_STATICALLY": "all", "DIST_EXTRA_CONFIG": str(settings)}
    command = [sys.executable, "setup.py", "build_scripts", f"--build-dir={folder}"]
    subprocess.run(command, env=env, cwd=ROOT, check=True)


def build_static(processor: Processor, folder: Path, scratch: Path) -> Path:
    folder = folder.resolve() / f"static-{processor.name}"
    env = environment_of(processor, flags_of(processor))
    link_statically({**env, "LDFLAGS": f"{env['LDFLAGS']} -s -Wl,--gc-sections"}, folder, scratch)
    write_notices(processor, folder / "licenses", "libc6-dev")
    return folder / "gdbext"


def newest_glibc_needed(tree: Path) -> tuple[int, int]:
    files = [file for file in tree.rglob("*") if file.is_file()]
    binaries = [file for file in files if file.read_bytes().startswith(b"\x7fELF")]
    versions = re.findall(r"Name: GLIBC_(\d+)\.(\d+)", run("readelf", "--version-info", *binaries))
    return max((int(major), int(minor)) for major, minor in versions)


def unpacked_wheel(env: dict[str, str], scratch: Path) -> Path:
    """Built from the sdist, so that nothing left over in the source folder can get into it."""
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", scratch, ROOT]
    subprocess.run(build, env=env, check=True, stdout=subprocess.DEVNULL)
    run(sys.executable, "-m", "wheel", "unpack", "--dest", scratch, *scratch.glob("*.whl"))
    return next(scratch.glob("gdbext-*[0-9]"))


def build_wheel(processor: Processor, folder: Path, scratch: Path) -> Path:
    from gdbext.paths import HELP  # it is made by running gdbext, so this machine's copy serves

    if not processor.conda:
        sys.exit(f"There is no wheel for {processor.name}; use `make static`, or pip on that host.")
    glibc = target_root.old_glibc(processor) if shutil.which("micromamba") else None
    if not glibc:
        print("Without micromamba, the wheel needs as new a glibc as Debian's.", file=sys.stderr)
    compiling, linking = flags_of(processor, glibc)
    rebuilt = target_root.rebuilt_libraries(
        processor, environment_of(processor, (compiling, linking))
    )
    env = environment_of(processor, (compiling, [f"-L{rebuilt}", *linking]))
    env.update(GDBEXT_LINK_STATICALLY="libraries", GDBEXT_HELP_FROM=HELP)
    tree = unpacked_wheel(env, scratch)
    shutil.copy(*scratch.glob("*.tar.gz"), folder)
    [metadata] = tree.glob("*.dist-info")
    write_notices(processor, metadata / "licenses/bundled")
    oldest = tuple(map(int, target_root.OLDEST_GLIBC.split(".")))
    tag = "manylinux_{}_{}_{}".format(*max(newest_glibc_needed(tree), oldest), processor.name)
    description = metadata / "WHEEL"
    description.write_text(re.sub(r"(?m)^(Tag: .*-).*", rf"\1{tag}", description.read_text()))
    run(sys.executable, "-m", "wheel", "pack", "--dest-dir", folder, tree)
    return folder / f"{tree.name}-cp38-abi3-{tag}.whl"


def main(kind: str, folder: str, *names: str) -> None:
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name in names:
        if name not in PROCESSORS:
            sys.exit(f"{name} is not one of {', '.join(PROCESSORS)}.")
        build = {"static": build_static, "wheel": build_wheel}[kind]
        with tempfile.TemporaryDirectory() as scratch:
            print(os.path.relpath(build(PROCESSORS[name], Path(folder), Path(scratch))))


if __name__ == "__main__":
    main(*sys.argv[1:])
