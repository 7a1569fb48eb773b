"""guest.py shared|own: a thread crashes in a sub-interpreter that the main thread has made."""

import json
import os
import sys
import threading

import truth

try:
    import _interpreters as interpreters
except ImportError:
    import _xxsubinterpreters as interpreters

GUEST = """
import json, os, sys
sys.path.append(folder)
import truth

def record():
    threads = json.loads(host)
    frames = truth.frames_from(sys._getframe(1), guest_id)
    threads[tid][1][:0] = [frame for frame in frames if frame[1] == frames[0][1]]
    truth.save(threads)

def plugin_step():
    record() or os.abort()

plugin_step()
"""


def variables():
    return {
        "host": json.dumps(truth.snapshot(sys._getframe(1))),
        "tid": str(threading.get_native_id()),
        "guest_id": int(guest),
        "folder": os.path.dirname(__file__),
    }


def run_plugin():
    print(interpreters.run_string(guest, GUEST, variables()))


own_gil = sys.argv[1] == "own"
if sys.version_info >= (3, 13):
    guest = interpreters.create("isolated" if own_gil else "legacy")
elif sys.version_info >= (3, 9):
    guest = interpreters.create(isolated=own_gil)
else:
    guest = interpreters.create()
host = threading.Thread(target=run_plugin, name="host")
host.start()
host.join()
