"""Run inside gdb: runs the program, and writes `core` when and as the kernel would.

gdb's own generate-core-file writes out every reserved page, which for a sanitizer is terabytes.
So it supplies only the notes, and the memory comes from /proc.
"""

import os
import re
import signal
import struct

import gdb

PAGE = 4096
PRESENT_OR_SWAPPED = 3 << 62
DUMPING = "QUIT ILL TRAP ABRT BUS FPE SEGV XCPU XFSZ SYS"
FLAG_OF = {"r": 4, "w": 2, "x": 1}


def notes_from_gdb(proc):
    with open(f"{proc}/coredump_filter", "w") as setting:
        setting.write("0")
    gdb.execute("generate-core-file core")
    with open("core", "rb") as file:
        image = file.read()
    wide = image[4] == 2
    (table,) = struct.unpack_from("<32xQ" if wide else "<28xI", image)
    offset, size = struct.unpack_from("<8xQ16xQ" if wide else "<4xI8xI", image, table)
    # The last note is gdb's own, and would mark the core as a debugger's.
    notes = image[offset : offset + size]
    return bytearray(image[: 64 if wide else 52]), notes[: notes.rindex(b"GDB\0") - 12]


def mappings(proc, memory):
    """Yield start, size, flags, how much of it the kernel would store, and whether it is sparse."""
    pattern = (
        r"^(\w+)-(\w+) (\S+) (\w+) \S+ (\d+) *(.*)\n(?s:.*?)^Anonymous: +(\d+)(?s:.*?)^VmFlags:(.*)"
    )
    with open(f"{proc}/smaps", errors="replace") as smaps:
        found = re.findall(pattern, smaps.read(), re.MULTILINE)
    for low, high, access, offset, inode, name, written, options in found:
        start, size = int(low, 16), int(high, 16) - int(low, 16)
        stored = 0
        if name == "[vdso]" or (" dd" not in options and (written != "0" or "/dev/zero" in name)):
            stored = size
        elif inode != "0" and not int(offset, 16) and os.access(name, os.R_OK):
            stored = PAGE if read(memory, start, 4) == b"\x7fELF" else 0
        flags = sum(FLAG_OF.get(letter, 0) for letter in access)
        yield start, size, flags, stored, inode == "0" and name != "[vdso]"


def read(descriptor, offset, size):
    try:
        return os.pread(descriptor, size, offset)
    except OSError:
        return b""


def dies_with_a_core(proc):
    number = int(gdb.parse_and_eval("$_siginfo.si_signo"))
    with open(f"{proc}/status") as status:
        masks = re.findall(r"^Sig(?:Cgt|Ign):\s*(\w+)", status.read(), re.MULTILINE)
    handled = any(int(mask, 16) >> (number - 1) & 1 for mask in masks)
    return not handled and signal.Signals(number).name[3:] in DUMPING.split()


def main():
    for command in ("set disable-randomization off", "set auto-solib-add off", "run"):
        gdb.execute(command)
    proc = f"/proc/{gdb.selected_inferior().pid}"
    while not dies_with_a_core(proc):
        gdb.execute("continue")
    header, notes = notes_from_gdb(proc)
    wide = len(header) == 64
    memory, pagemap = (os.open(f"{proc}/{name}", os.O_RDONLY) for name in ("mem", "pagemap"))
    loads = list(mappings(proc, memory))

    def entry(kind, flags, offset, address, stored, size):
        if wide:
            return struct.pack("<IIQQQQQQ", kind, flags, offset, address, 0, stored, size, 4)
        return struct.pack("<8I", kind, offset, address, 0, stored, size, flags, 4)

    offset = len(header) + (len(loads) + 1) * (56 if wide else 32)
    table = entry(4, 0, offset, 0, len(notes), 0)
    offset = (offset + len(notes) + PAGE - 1) // PAGE * PAGE
    with open("core", "wb") as core:
        for start, size, flags, stored, sparse in loads:
            table += entry(1, flags, offset, start, stored, size)
            states = struct.iter_unpack("Q", read(pagemap, start // PAGE * 8, stored // PAGE * 8))
            for at, (state,) in zip(range(0, stored, PAGE), states):
                if state & PRESENT_OR_SWAPPED or not sparse:
                    core.seek(offset + at)
                    core.write(read(memory, start + at, PAGE))
            offset += stored
        core.truncate(offset)
        struct.pack_into("<QQ" if wide else "<II", header, 32 if wide else 28, len(header), 0)
        struct.pack_into("<HHHH", header, len(header) - 8, len(loads) + 1, 0, 0, 0)
        core.seek(0)
        core.write(header + table + notes)


main()
