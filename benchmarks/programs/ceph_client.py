"""Keeps a Ceph monitor writing to its RocksDB. Prints a line once it is connected."""

import ctypes
import itertools
import json
import sys
import threading

rados = ctypes.CDLL("librados.so.2")
cluster = ctypes.c_void_p()


def write(name):
    for turn in itertools.count():
        request = {"prefix": "config-key set", "key": f"{name}/{turn % 50}", "val": "v" * 9000}
        command = (ctypes.c_char_p * 1)(json.dumps(request).encode())
        one, none = ctypes.c_size_t(1), ctypes.c_size_t(0)
        rados.rados_mon_command(cluster, command, one, None, none, None, None, None, None)


assert rados.rados_create(ctypes.byref(cluster), None) == 0
assert rados.rados_conf_read_file(cluster, sys.argv[1].encode()) == 0
assert rados.rados_connect(cluster) == 0
for number in range(8):
    threading.Thread(target=write, args=(number,)).start()
print("busy", flush=True)
