"""Runs in gdb: what it makes of a core's stacks and code."""

import gdb

FRAMES_MAX = 2000


def walk():
    """With the fields of gdbext's frames."""
    frame = gdb.newest_frame()
    try:
        while frame and frame.level() < FRAMES_MAX:
            place = frame.find_sal()
            yield {
                "pc": hex(frame.pc()),
                "inlined": frame.type() == gdb.INLINE_FRAME,
                "signal_frame": frame.type() == gdb.SIGTRAMP_FRAME,
                "trust": "tail-call" if frame.type() == gdb.TAILCALL_FRAME else None,
                "function": frame.name(),
                "file": place.symtab and place.symtab.filename,
                "line": place.line,
            }
            frame = frame.older()
    except gdb.error:
        return


def frames_by_thread():
    gdb.execute("set backtrace past-main on")
    gdb.execute("set backtrace past-entry on")
    threads = {}
    for thread in gdb.selected_inferior().threads():
        thread.switch()
        threads[thread.ptid[1]] = list(walk())
    return threads


def transfer_before(address):
    """The call, or else the jump, that ends at an address."""
    architecture = gdb.selected_inferior().architecture()
    found = []
    for length in (5, 6, 2, 3, 4, 7, 8):
        try:
            [instruction] = architecture.disassemble(address - length)
        except (gdb.error, OverflowError):
            continue
        if instruction["length"] == length:
            found.append(instruction["asm"])
    return next((text for start in ("call", "j") for text in found if text.startswith(start)), "")
