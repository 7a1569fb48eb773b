"""gdbext as `make static` builds it for another processor or C library, and how to run it here."""

import os
import shlex
import sys
from pathlib import Path
from typing import NamedTuple

from support.sanitized import FLAGS, LIBRARIES
from support.tools import ROOT, run

sys.path.append(str(ROOT / "scripts"))

import package
from target_root import PROCESSORS

QUICKLY = {"CFLAGS": "-O0 -g0"}
EMULATORS = {"aarch64": "qemu-aarch64", "armv7l": "qemu-arm"}
# `make test-hosts` runs them all.
HOSTS = ["aarch64", "armv7l", "x86_64", "musl"] if os.getenv("TEST_ALL_HOSTS") else ["aarch64"]


class Host(NamedTuple):
    name: str
    folder: Path
    env: dict

    @property
    def executable(self):
        return self.folder / "gdbext"

    def command(self, program):
        return (*filter(None, [EMULATORS.get(self.name)]), program)

    def c_test(self, name):
        """A script that runs the program of tests/c/NAME.c."""
        program, script = self.folder / name, self.folder / f"{name}.sh"
        objects = [file for file in self.folder.rglob("csrc/**/*.o") if file.name != "main.o"]
        flags = shlex.split(f"{self.env['CPPFLAGS']} {self.env['LDFLAGS']}")
        flags += [
            "-static",
            "-D_FILE_OFFSET_BITS=64",
            "-Wl,--wrap=dlopen,--wrap=dlsym,--wrap=dlclose",
        ]
        libraries = ("-lcapstone", "-larchive", "-lnettle", *LIBRARIES, "-lxxhash")
        if not program.exists():
            source = ROOT / f"tests/c/{name}.c"
            run(self.env["CC"], *FLAGS, source, *objects, *flags, *libraries, "-o", program)
            script.write_text(
                f'#!/bin/sh\nexec {shlex.join(map(str, self.command(program)))} "$@"\n'
            )
            script.chmod(0o755)
        return script


def _for_musl(env, folder):
    """musl-gcc lacks the kernel's headers, and Debian has no libraries for it."""
    for name in ("linux", "asm-generic", "x86_64-linux-gnu/asm"):
        (folder / os.path.basename(name)).symlink_to(f"/usr/include/{name}")
    run("musl-gcc", "-D_GNU_SOURCE", "-c", ROOT / "tests/c/glibc_names.c", cwd=folder)
    flags = {"CPPFLAGS": f"-isystem{folder}", "LDFLAGS": f"{folder}/glibc_names.o"}
    return {**env, "CC": "musl-gcc", **{name: f"{env[name]} {flags[name]}" for name in flags}}


def build_for(name, folder):
    processor = PROCESSORS["x86_64" if name == "musl" else name]
    env = package.environment_of(processor, package.flags_of(processor))
    # Fully optimised where there is time for it.
    env.update({} if len(HOSTS) > 1 else QUICKLY)
    env = _for_musl(env, folder) if name == "musl" else env
    package.link_statically(env, folder, folder)
    return Host(name, folder, env)
