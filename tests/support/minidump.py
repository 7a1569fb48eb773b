"""Takes a real minidump apart, to write it as another producer would; and makes one with lldb."""

import struct

from support.tools import run

THREADS, MODULES, MEMORY, EXCEPTION, SYSTEM, MEMORY_64, MISCELLANY = 3, 4, 5, 6, 7, 9, 15
PROC_STAT, CRASHPAD = 0x4767000B, 0x43500001
THREAD_SIZE, MODULE_SIZE = 48, 108


def by_lldb(folder, *argv, env=()):
    dump = folder / "lldb.dmp"
    save = f"process save-core --plugin-name=minidump --style=stack {dump}"
    commands = ("-o", "settings set target.disable-aslr false", "-o", "run")
    on_crash = ("-k", save, "-k", "kill", "-k", "quit")
    # The dump holds the environment, so the program gets a bare one.
    bare = ("env", "-i", "PATH=/usr/bin:/bin", *env)
    done = run(
        *bare, "lldb", "-x", "-b", *commands, *on_crash, "--", *argv, cwd=folder, status=None
    )
    assert dump.exists(), (done.stdout, done.stderr)
    return dump


class Minidump:
    def __init__(self, path):
        self.image = bytearray(path.read_bytes())
        count, directory = self.get("II", 8)
        entries = (self.get("III", directory + 12 * index) for index in range(count))
        self.streams = {kind: (size, offset) for kind, size, offset in entries}

    def get(self, layout, offset):
        return struct.unpack_from(f"<{layout}", self.image, offset)

    def put(self, layout, offset, *values):
        struct.pack_into(f"<{layout}", self.image, offset, *values)

    def append(self, data):
        """Return the size and offset that it gets."""
        self.image += data
        return len(data), len(self.image) - len(data)

    def offset(self, kind):
        return self.streams[kind][1]

    def records(self, kind, size):
        (count,) = self.get("I", self.offset(kind))
        return [self.offset(kind) + 4 + size * index for index in range(count)]

    def write(self, path):
        entries = [struct.pack("<III", kind, *place) for kind, place in self.streams.items()]
        self.put("II", 8, len(entries), self.append(b"".join(entries))[1])
        path.write_bytes(self.image)
        return path


def as_breakpad(dump):
    """No stat or pid stream, an si_code, and 32 KiB of stack from the page of sp."""
    file = Minidump(dump)
    del file.streams[PROC_STAT], file.streams[MISCELLANY], file.streams[MEMORY]
    file.put("IQQ", file.offset(EXCEPTION) + 12, 1, 0, 0x18)
    (thread,) = file.records(THREADS, THREAD_SIZE)
    start, size, offset, _, context = file.get("QIIII", thread + 24)
    skip = file.get("Q", context + 152)[0] // 4096 * 4096 - start
    file.put("QII", thread + 24, start + skip, min(size - skip, 32 << 10), offset + skip)
    return file


def assemble(processor, signal, context, stack, modules):
    """The bytes of a minidump with one thread. `stack` is an address and the bytes from there on,
    and `modules` are a report's."""
    body = bytearray(32)

    def place(content):
        body.extend(content + bytes(-len(content) % 4))
        return len(content), len(body) - len(content) - -len(content) % 4

    def module_record(module):
        start, name = int(module["start"], 16), module["path"].encode("utf-16-le")
        _, name_at = place(struct.pack("<I", len(name)) + name)
        identity = place(b"LEpB" + bytes.fromhex(module["build_id"]))
        size = int(module["end"], 16) - start
        return struct.pack("<QI8xI52xII24x", start, size, name_at, *identity)

    registers = place(context)
    streams = {
        SYSTEM: struct.pack("<H18xI32x", processor, 0x8201),
        THREADS: struct.pack("<II20xQ4I", 1, 7, stack[0], *place(stack[1]), *registers),
        EXCEPTION: struct.pack("<I4xI148xII", 7, signal, *registers),
        MODULES: struct.pack("<I", len(modules)) + b"".join(map(module_record, modules)),
    }
    rows = b"".join(struct.pack("<3I", kind, *place(each)) for kind, each in streams.items())
    body[:16] = struct.pack("<4s3I", b"MDMP", 0xA793, len(streams), place(rows)[1])
    return bytes(body)
