"""What gdb calls each supported processor and its registers. The rest is in csrc/arch."""

from __future__ import annotations

from typing import NamedTuple


class Processor(NamedTuple):
    gdb_name: str
    machine: int  # ELF's e_machine
    word_size: int
    pc: str
    registers: list[str]  # in the order of their DWARF numbers
    thread_pointer: str
    syscall: str
    syscall_argument: str  # the first
    has_sparse_rules: bool = False  # much of its libc has no call-frame information
    inherited: tuple[str, ...] = ()  # gdb needs these in each frame; a callee's values will do


_X86_64 = ["rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", *(f"r{n}" for n in range(8, 16))]
_I386 = ["eax", "ecx", "edx", "ebx", "esp", "ebp", "esi", "edi"]
_AARCH64 = [*(f"x{n}" for n in range(31)), "sp"]
_ARM = [*(f"r{n}" for n in range(13)), "sp", "lr"]
_RISCV = [f"x{n}" for n in range(32)]
_POWER = ["lr" if n == 13 else f"r{n}" for n in range(32)]  # as csrc/arch/ppc64le.c keeps them

# By the name that a report gives.
PROCESSORS = {
    "x86_64": Processor("i386:x86-64", 62, 8, "rip", _X86_64, "fs_base", "orig_rax", "rdi"),
    "i386": Processor("i386", 3, 4, "eip", _I386, "gs_base", "orig_eax", "ebx"),
    "aarch64": Processor("aarch64", 183, 8, "pc", _AARCH64, "tpidr", "x8", "x0"),
    "arm": Processor("arm", 40, 4, "pc", _ARM, "tpidruro", "r7", "r0", True, ("cpsr",)),
    "riscv64": Processor("riscv:rv64", 243, 8, "pc", _RISCV, "x4", "x17", "x10", True),
    "ppc64le": Processor("powerpc:common64", 21, 8, "pc", _POWER, "r13", "r0", "r3"),
}
NAMES = "x86-64, i386, AArch64, ARM32, RISC-V 64 and POWER"


def processor_in_gdb(gdb_name: str) -> Processor | None:
    """gdb names an ARM32 program by its version, such as `armv7`."""
    family = "arm" if gdb_name.startswith("armv") else gdb_name
    return next((each for each in PROCESSORS.values() if each.gdb_name == family), None)


def is_native(arch: str, host: str) -> bool:
    """Whether the plain gdb of a host, named as by `uname -m`, reads this processor's cores."""
    is_arm = arch == "arm" and host.startswith("armv")
    return arch == host or is_arm or {arch, host} <= {"x86_64", "i386", "i686"}
