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
