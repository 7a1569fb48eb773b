"""Stacks as other unwinders give them, and programs that are harder to unwind."""

import struct

PT_GNU_EH_FRAME = 0x6474E550


def unfolded(frames):
    """With each recursion written out."""
    listed, at = [], 0
    while at < len(frames):
        length = frames[at].get("cycle", 1)
        listed += frames[at : at + length] * frames[at]["repeat"]
        at += length
    return listed


def physical_addresses(thread):
    frames = unfolded(thread["frames"])
    return [int(f["pc"], 16) for f in frames if not f["inlined"] and f["trust"] != "tail-call"]


def hide_call_frame_information(program):
    image = bytearray(program.read_bytes().replace(b".eh_frame", b".xx_frame"))
    (table,), (count,) = struct.unpack_from("<Q", image, 32), struct.unpack_from("<H", image, 56)
    for entry in range(table, table + 56 * count, 56):
        if struct.unpack_from("<I", image, entry) == (PT_GNU_EH_FRAME,):
            struct.pack_into("<I", image, entry, 0)
    program.write_bytes(image)
