"""A core in a zip, and a container image as the sysroot, beside unpacking them first."""

import shutil
from pathlib import Path

from harness import PROGRAMS, empty_cache, measure, show

from support.cores import crash
from support.tools import run, shell

EU_STACK = "eu-stack -i -s -n 0 -e app --core"
# About as much as a language's base image with its tools, by the packages that the tests install.
IMAGE_FOLDERS = "usr/bin usr/include usr/lib/x86_64-linux-gnu lib lib64"


def crash_service(folder: Path) -> Path:
    run("g++", "-g", "-O2", "-pthread", PROGRAMS / "service.cc", "-o", folder / "app")
    return crash(folder, folder / "app", 10, 8, 0)


def bench_zipped_core(folder: Path) -> None:
    if not (folder / "core.zip").exists():
        crash_service(folder)
        shell("zip -qm partial core; mv partial.zip core.zip", folder)
    command, expect = "gdbext report core.zip", "service.cc:"
    ours = [
        measure("gdbext report, cold", command, folder, expect, empty_cache),
        measure("gdbext report, warm", command, folder, expect),
    ]
    peer = measure("unzip and eu-stack", f"unzip -qo core.zip && {EU_STACK} core", folder, expect)
    show("A zipped core of the C++ service", ours, [peer])


def bench_image(folder: Path) -> None:
    if not (folder / "image.tar").exists():
        crash_service(folder)
        shell(
            f"tar cf layer.tar -C / {IMAGE_FOLDERS} {str(folder)[1:]}/app\n"
            "layer=$(sha256sum <layer.tar | cut -c-64).tar; mv layer.tar $layer\n"
            """echo '[{"Layers": ["'$layer'"]}]' >manifest.json\n"""
            "tar cf partial --remove-files $layer manifest.json; mv partial image.tar",
            folder,
            timeout=600,
        )

    def remove_root() -> None:
        shutil.rmtree(folder / "root", ignore_errors=True)

    command, expect = "gdbext report core --sysroot image.tar", "service.cc:"
    ours = [
        measure("gdbext report, first use", command, folder, expect, empty_cache),
        measure("gdbext report, second use", command, folder, expect),
    ]
    unpack = "mkdir root && tar xOf image.tar --wildcards '*.tar' | tar x -C root"
    peer = measure("tar and eu-stack", f"{unpack} && {EU_STACK} core", folder, expect, remove_root)
    remove_root()
    empty_cache()
    size = (folder / "image.tar").stat().st_size
    show(f"An image of {size / 1e9:.1f} GB as --sysroot", ours, [peer])
