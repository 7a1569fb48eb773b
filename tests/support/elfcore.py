"""Takes a real core apart and puts it together otherwise, for shapes that are hard to come by."""

import struct
from dataclasses import dataclass

PT_LOAD, PT_NOTE, PN_XNUM = 1, 4, 0xFFFF
NT_PRSTATUS, NT_FILE = 1, 0x46494C45
PAGE = 4096


@dataclass
class Load:
    address: int
    size: int
    flags: int
    data: bytes


class Core:
    """A 64-bit core."""

    def __init__(self, path):
        image = path.read_bytes()
        self.header = image[:64]
        self.loads, self.notes = [], []
        (table,) = struct.unpack_from("<Q", image, 32)
        for index in range(*struct.unpack_from("<H", image, 56)):
            kind, flags, offset, address, _, stored, size, _ = struct.unpack_from(
                "<IIQQQQQQ", image, table + 56 * index
            )
            data = image[offset : offset + stored]
            if kind == PT_LOAD:
                self.loads.append(Load(address, size, flags, data))
            while kind == PT_NOTE and data:
                owner, content, note_type = struct.unpack_from("<III", data)
                length = 12 + (owner + 3) // 4 * 4 + (content + 3) // 4 * 4
                self.notes.append((note_type, data[:length]))
                data = data[length:]

    @property
    def stack_pointer(self):
        """Of the first thread, on x86-64."""
        status = next(note for kind, note in self.notes if kind == NT_PRSTATUS)
        return struct.unpack_from("<Q", status, 20 + 112 + 19 * 8)[0]

    def write(self, path, cut_at_address=None):
        """Write it in the kernel's layout: notes first, and any PN_XNUM count last."""
        count = len(self.loads) + 1
        notes = b"".join(note for _, note in self.notes)
        offset = 64 + 56 * count
        table = [struct.pack("<IIQQQQQQ", PT_NOTE, 0, offset, 0, 0, len(notes), 0, 4)]
        padding = bytes(-(offset + len(notes)) % PAGE)
        offset += len(notes) + len(padding)
        cut = None
        for load in self.loads:
            stored = len(load.data)
            table.append(
                struct.pack(
                    "<IIQQQQQQ",
                    PT_LOAD,
                    load.flags,
                    offset,
                    load.address,
                    0,
                    stored,
                    load.size,
                    PAGE,
                )
            )
            if cut_at_address is not None and 0 <= cut_at_address - load.address < stored:
                cut = offset + cut_at_address - load.address
            offset += stored
        assert cut or cut_at_address is None
        extended = count >= PN_XNUM
        header = bytearray(self.header)
        struct.pack_into("<QQ", header, 32, 64, offset if extended else 0)
        struct.pack_into("<HHHH", header, 56, min(count, PN_XNUM), 64, extended, 0)
        trailer = struct.pack("<44xI16x", count) if extended else b""
        parts = [header, *table, notes, padding, *(load.data for load in self.loads), trailer]
        path.write_bytes(b"".join(parts)[:cut])
        return path
