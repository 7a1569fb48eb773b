"""python_service.py THREADS HEAP_MB objects|buffers: a service that crashes in ctypes.

Threads start and modules load while the heap grows, so what a report needs lies all over it.
"""

import ctypes
import importlib
import queue
import random
import sys
import threading
import time

MODULES = ("json", "decimal", "logging", "asyncio", "sqlite3", "http.client", "xml.dom.minidom")
HANDLER = """
def handle_{0}(jobs, depth):
    return handle_{0}(jobs, depth - 1) if depth else jobs.get()
"""


def resident_mb():
    with open("/proc/self/statm") as status:
        return int(status.read().split()[1]) // 256


def orders(numbers):
    return [
        {
            "id": numbers.getrandbits(48),
            "customer": f"customer-{numbers.getrandbits(24)}",
            "prices": [numbers.random() for _ in range(4)],
            "note": f"deliver to gate {numbers.getrandbits(8)}; " * numbers.randrange(1, 40),
        }
        for _ in range(500)
    ]


def image(numbers):
    return numbers.randbytes(1 << 20).translate(b"abcd" * 64)


def settle_accounts(ledger):
    ctypes.string_at(len(ledger) and 0)


def main(threads, heap_mb, make):
    numbers, jobs, ledger = random.Random(1), queue.Queue(), [[]]
    for index in range(threads):
        while resident_mb() < heap_mb * (index + 1) / threads:
            ledger.append(make(numbers))
        importlib.import_module(MODULES[index * len(MODULES) // threads])
        kind, handlers = index * 20 // threads, {}
        exec(compile(HANDLER.format(kind), f"handlers_{kind}.py", "exec"), handlers)
        target = handlers[f"handle_{kind}"]
        threading.Thread(target=target, args=(jobs, index % 10), daemon=True).start()
    time.sleep(0.5)
    settle_accounts(ledger)


main(int(sys.argv[1]), int(sys.argv[2]), {"objects": orders, "buffers": image}[sys.argv[3]])
