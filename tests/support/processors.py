"""Builds and crashes programs for ARM32, RISC-V and POWER, with a cross compiler and qemu."""

import json
import re
import sys
from pathlib import Path
from typing import NamedTuple

import gdbext
from gdbext._native import to_json
from support.corpus import Case


class Target(NamedTuple):
    processor: str  # as a report and qemu name it
    triple: str
    flags: str = ""
    linker: str = "-fuse-ld=lld"  # for clang

    @property
    def root(self):
        return f"/usr/{self.triple}"

    @property
    def emulator(self):
        """It writes the core as the kernel would."""
        script = Path(__file__).with_name("emulated_core.py")
        return (sys.executable, "-S", script, self.processor, self.root)

    def clang(self, driver="gcc"):
        name = "clang++" if driver == "g++" else "clang"
        return f"{name} --target={self.triple} {self.flags} {self.linker} -Qunused-arguments"

    def gcc(self, driver="gcc"):
        return f"{self.triple}-{driver} {self.flags}"

    def case(self, name, folder, with_gcc=False, flags="", emulator=None):
        """A case of the corpus. `flags` come last, so they override the case's own."""

        def edit(command):
            if found := re.match(r"(gcc|g\+\+|clang) (.*)", command):
                compiler = self.gcc if with_gcc and found[1] != "clang" else self.clang
                return f"{compiler(found[1])} {found[2]} {flags}"
            if ".cold" in command:  # only x86's gcc splits functions
                return "true"
            return re.sub(
                r"^(?=strip |objcopy )", f"{self.triple}-" if with_gcc else "llvm-", command
            )

        return Case(name, folder, edit, emulator or self.emulator)


TARGETS = {
    "thumb": Target("arm", "arm-linux-gnueabihf", "-mthumb"),
    "arm": Target("arm", "arm-linux-gnueabihf", "-marm"),
    # lld 14 cannot link the relaxable code of RISC-V's runtime.
    "riscv64": Target("riscv64", "riscv64-linux-gnu", linker=""),
    "ppc64le": Target("ppc64le", "powerpc64le-linux-gnu"),
}


def report_with_only(files, dump):
    """The libraries are on this machine, at the paths in the core, but must not be found."""
    with gdbext.Session(files, recorded_paths=False, system_debug="/none") as session:
        return json.loads(to_json(session.report(dump)))
