"""Runs a program under qemu-user, and writes the core that the processor's own kernel would write.

    python emulated_core.py PROCESSOR SYSROOT PROGRAM [ARGUMENT...]

qemu's own cores lack the list of files, the siginfo and the ELF headers, and qemu 7.2 writes none
for RISC-V. So this reads the registers from qemu's gdb stub, and lays them out as the kernel does.
With SAMPLES=N in the environment, it writes a numbered core at each of N signals instead.
"""

import os
import re
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BASE, SIZE, PAGE = 0x1000_0000_0000, 1 << 32, 4096  # where qemu is told to put the guest
MACHINES = {"arm": (40, 4), "riscv64": (243, 8), "ppc64le": (21, 8)}
GDB_SIGNALS = {10: signal.SIGBUS, 12: signal.SIGSYS, 30: signal.SIGUSR1, 31: signal.SIGUSR2}
SENT = {"SI_USER": 0, "SI_TIMER": -2, "SI_TKILL": -6, "SI_KERNEL": 0x80}


class Stub:
    def __init__(self, path, qemu):
        self.socket = socket.socket(socket.AF_UNIX)
        while self.socket.connect_ex(path):
            assert qemu.poll() is None
            time.sleep(0.005)
        self.ask("qXfer:features:read:target.xml:0,fff")  # which fixes the registers' numbers

    def ask(self, text):
        self.socket.sendall(f"${text}#{sum(text.encode()) % 256:02x}".encode())
        reply = b""
        while not (whole := re.search(rb"\$(.*)#..$", reply, re.DOTALL)):
            more = self.socket.recv(65536)
            if not more:
                return b"X"
            reply += more
        self.socket.sendall(b"+")
        return re.sub(rb"}(.)", lambda m: bytes([m[1][0] ^ 0x20]), whole[1], flags=re.DOTALL)

    def threads(self):
        reply = self.ask("qfThreadInfo")
        while reply.startswith(b"m"):
            yield int(reply[1:], 16)
            reply = self.ask("qsThreadInfo")

    def registers(self, tid, numbers):
        self.ask(f"Hg{tid:x}")
        replies = (bytes.fromhex(self.ask(f"p{number:x}").decode()) for number in numbers)
        return [int.from_bytes(reply, "little") for reply in replies]


def register_slots(processor, stub, tid, read, is_bystander):
    """elf_gregset_t. qemu leaves a waiting thread just after its system call; the kernels of ARM
    and RISC-V set it back to restart the call, and that of POWER records an error."""
    if processor == "ppc64le":
        *slots, cr = stub.registers(tid, [*range(32), 64, 65, 3, 68, 67, 69, 66])
        slots += [cr, *[0] * 9]
        if is_bystander and read(slots[32] - 4, 4) in (b"\2\0\0\x44", b"\1\0\0\x44"):
            slots[3], slots[38], slots[40] = 512, cr | 1 << 28, 0xC00
        return slots
    is_arm = processor == "arm"
    slots = stub.registers(tid, [*range(16), 25, 0] if is_arm else [32, *range(1, 32)])
    pc = 15 if is_arm else 0
    for call in (b"\0\xdf", b"\0\0\0\xef") if is_arm else (b"\x73\0\0\0",):
        if is_bystander and read(slots[pc] - len(call), len(call)) == call:
            slots[pc] -= len(call)
            break
    return slots


def code_offsets(path):
    """The pages of an ELF file's executable segments. qemu maps them as plain data."""
    with open(path, "rb") as file:
        head = file.read(PAGE)
    if not head.startswith(b"\x7fELF"):
        return []
    if head[4] == 2:
        rows = [struct.unpack_from("<IIQ16xQ", head, 64 + 56 * i) for i in range(head[56])]
    else:
        rows = [struct.unpack_from("<II8xI4xI", head, 52 + 32 * i) for i in range(head[44])]
        rows = [(kind, flags, offset, size) for kind, offset, size, flags in rows]
    return [range(at - at % PAGE, at + size) for kind, f, at, size in rows if kind == 1 and f & 1]


def mappings(pid, read):
    """Each with what the default coredump_filter keeps of it."""
    seen = set()
    smaps = Path(f"/proc/{pid}/smaps").read_text()
    pattern = r"^(\w+)-(\w+) (\S+) (\w+) \S+ \S+ *(.*)\n(?:.*\n)*?Anonymous: *(\d+)"
    for low, high, access, place, path, changed in re.findall(pattern, smaps, re.MULTILINE):
        start, end, offset = int(low, 16) - BASE, int(high, 16) - BASE, int(place, 16)
        if not 0 <= start < SIZE or (
            access.startswith("---") and not path and end - start > 1 << 16
        ):
            continue
        flags = 4 * ("r" in access) + 2 * ("w" in access)
        is_file = os.path.isfile(path)
        if flags == 4 and (path, offset) not in seen and not (path and int(changed)):
            flags |= not path or (is_file and any(offset in code for code in code_offsets(path)))
        seen |= {(path, offset)} if path else set()
        is_elf = is_file and flags and not offset and read(start, 4) == b"\x7fELF"
        kept = end - start if flags and (int(changed) or not path) else PAGE if is_elf else 0
        yield start, end, flags, offset, path, read(start, kept)


def note(kind, content):
    return (
        struct.pack("<III8s", 5, len(content), kind, b"CORE") + content + bytes(-len(content) % 4)
    )


def write_core(processor, pid, name, siginfo, threads, auxv, regions):
    machine, word = MACHINES[processor]
    w = "Q" if word == 8 else "I"
    files = [each for each in regions if each[4]]
    table = [len(files), PAGE, *(n for f in files for n in (f[0], f[1], f[3] // PAGE))]
    statuses = [
        note(1, struct.pack(f"<i8xi2{w}i12x{8 * word}x{len(slots) + 1}{w}",
                            siginfo[0], siginfo[0], 0, 0, tid, *slots, 0))
        for tid, slots in threads
    ]  # fmt: skip
    paths = b"".join(os.fsencode(file[4]) + b"\0" for file in files)
    notes = b"".join([
        statuses[0],
        note(3, struct.pack(f"<{3 * word}xi12x16s80s", pid, name[:15], name)),
        note(0x53494749, struct.pack(f"@i4xi{w}", *siginfo).ljust(128, b"\0")),
        note(6, auxv),
        note(0x46494C45, struct.pack(f"<{len(table)}{w}", *table) + paths),
        *statuses[1:],
    ])  # fmt: skip

    def segment(kind, flags, offset, address, stored, size):
        if word == 8:
            return struct.pack(
                "<II6Q", kind, flags, offset, address, 0, stored, size, PAGE * (size > 0)
            )
        return struct.pack("<8I", kind, offset, address, 0, stored, size, flags, PAGE * (size > 0))

    own, each, count = *((64, 56) if word == 8 else (52, 32)), len(regions) + 1
    head = b"\x7fELF" + struct.pack(
        f"<BBB9xHHI3{w}I6H", word // 4, 1, 1, 4, machine, 1, 0, own, 0, 0, own, each, count, 0, 0, 0
    )
    at = own + each * count
    head += segment(4, 0, at, 0, len(notes), 0)
    at += len(notes) + -(at + len(notes)) % PAGE
    with open("core", "wb") as core:
        for start, end, flags, _, _, content in regions:
            head += segment(1, flags, at, start, len(content), end - start)
            used = content.lstrip(b"\0")  # most of a stack is a hole
            os.pwrite(core.fileno(), used, at + len(content) - len(used))
            at += len(content)
        core.write(head + notes)
        core.truncate(at)


def restart_interrupted_call(processor, threads, log):
    """qemu has already failed the call that the signal came in, where a kernel dumps the thread
    with its first argument still known. The log has that, among the other threads' calls."""
    result, pc, kept = {"arm": (0, 15, 17), "riscv64": (10, 0, 10), "ppc64le": (3, 32, 34)}[
        processor
    ]
    (_, slots), *others = threads
    waits = [int(address, 16) for address in re.findall(r"futex\((\w+),[^,]*WAIT", log)]
    waits = [each for each in waits if all(each != other[kept] for _, other in others)]
    if waits and slots[result] in (4, 2**32 - 4, 2**64 - 4):  # EINTR
        slots[result] = slots[kept] = waits[-1]
        if processor == "ppc64le":
            slots[3], slots[38], slots[40] = 512, slots[38] | 1 << 28, 0xC00
        else:
            slots[pc] -= 2 if processor == "arm" and slots[16] & 0x20 else 4


def last_siginfo(log, number):
    details = re.findall(r"--- SIG\w+ \{.*si_code=(\w+), si_(?:addr|pid)=(\w+)", log)
    code, detail = details[-1]
    return (
        number,
        SENT[code] if code in SENT else int(code),
        0 if detail == "NULL" else int(detail, 0),
    )


def main(processor, root, *argv, folder):
    options = ["-B", hex(BASE), "-g", f"{folder}/gdb", "-D", f"{folder}/log"]
    options += [] if processor == "arm" else ["-R", hex(SIZE)]
    command = ["prlimit", "--core=0", f"qemu-{processor}", *options, "-strace", "-L", root, *argv]
    qemu = subprocess.Popen(command)
    Path("pid").write_text(str(qemu.pid))
    stub = Stub(f"{folder}/gdb", qemu)
    auxv = stub.ask("qXfer:auxv:read::0,7ff")[1:]
    memory = os.open(f"/proc/{qemu.pid}/mem", os.O_RDONLY)

    def read(address, size):
        try:
            return os.pread(memory, size, BASE + address)
        except OSError:
            return b""

    # Only the program's end shows which signal was fatal, so keep the state at each.
    state, reply = None, stub.ask("c")
    samples = int(os.environ.get("SAMPLES", "0"))
    while stop := re.match(rb"T(..)thread:(\w+)", reply):
        number, first = int(stop[1], 16), int(stop[2], 16)
        tids = sorted(stub.threads(), key=lambda tid: tid != first)
        threads = [(t, register_slots(processor, stub, t, read, t != first)) for t in tids]
        state = threads, auxv, list(mappings(qemu.pid, read))
        if samples:
            samples -= 1
            write_core(processor, qemu.pid, b"sample", (signal.SIGQUIT, 0, 1), *state)
            os.rename("core", f"{samples}.core")
            reply = stub.ask("c" if samples else "k")
        else:
            reply = stub.ask(f"C{number:02x}")
    if qemu.wait() < 0 and state:
        log = Path(folder, "log").read_text("latin-1")
        restart_interrupted_call(processor, state[0], log)
        siginfo = last_siginfo(log, GDB_SIGNALS.get(number, number))
        write_core(processor, qemu.pid, os.fsencode(Path(argv[0]).name), siginfo, *state)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(*sys.argv[1:], folder=scratch)
