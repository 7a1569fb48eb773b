"""What Python itself says of its threads, saved just before a crash."""

import json
import os
import sys
import threading
import time


def frames_from(frame, interpreter=0):
    frames = []
    while frame:
        code = frame.f_code
        frames.append([code.co_name, code.co_filename, frame.f_lineno, interpreter])
        frame = frame.f_back
    return frames


def settle():
    """Return once every other thread has slept for a while without waking."""

    def switches(tid):
        with open(f"/proc/self/task/{tid}/status") as status:
            return [line for line in status if line.startswith("State") or "ctxt" in line]

    others = [t.native_id for t in threading.enumerate() if t is not threading.current_thread()]
    while others:
        before = list(map(switches, others))
        time.sleep(0.02)
        if before == list(map(switches, others)) and all("sleeping" in s[0] for s in before):
            return


def snapshot(frame):
    settle()
    tops = {**sys._current_frames(), threading.get_ident(): frame}
    return {t.native_id: [t.name, frames_from(tops[t.ident])] for t in threading.enumerate()}


def save(threads, **more):
    with open("truth.tmp", "w") as file:
        json.dump({"threads": threads, **more}, file)
    os.rename("truth.tmp", "truth.json")


def record(**more):
    """Call it on the line that crashes. Returns None, which ctypes passes as NULL."""
    save(snapshot(sys._getframe(1)), **more)
