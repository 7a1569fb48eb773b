"""A stopped process, as a debugger describes it to the engine."""

from __future__ import annotations

from typing import Callable, NamedTuple


class LiveThread(NamedTuple):
    tid: int
    pc: int
    registers: list[int]  # in the order of their DWARF numbers
    thread_pointer: int
    syscall: int
    name: bytes
    descriptor_link: bytes  # in /proc/PID/fd, of the system call's first argument


class Region(NamedTuple):
    start: int
    end: int
    access: str
    file_offset: int
    path: str | None


class LiveProcess(NamedTuple):
    machine: int
    word_size: int
    pid: int
    siginfo: bytes
    auxv: bytes
    threads: list[LiveThread]  # the one that stopped is first
    regions: list[Region]
    read_memory: Callable[[int, int], bytes]
