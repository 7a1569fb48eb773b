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


_X86_64 = ["rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", *(f"r{n}" for n in range(8, 16))]
_I386 = ["eax", "ecx", "edx", "ebx", "esp", "ebp", "esi", "edi"]
_AARCH64 = [*(f"x{n}" for n in range(31)), "sp"]

# By the name that a report gives.
PROCESSORS = {
    "x86_64": Processor("i386:x86-64", 62, 8, "rip", _X86_64, "fs_base", "orig_rax", "rdi"),
    "i386": Processor("i386", 3, 4, "eip", _I386, "gs_base", "orig_eax", "ebx"),
    "aarch64": Processor("aarch64", 183, 8, "pc", _AARCH64, "tpidr", "x8", "x0"),
}
NAMES = "x86-64, i386 and AArch64"


def is_native(arch: str, host: str) -> bool:
    """Whether the plain gdb of a host, named as by `uname -m`, reads this processor's cores."""
    return arch == host or {arch, host} <= {"x86_64", "i386", "i686"}
