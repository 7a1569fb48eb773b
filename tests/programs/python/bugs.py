"""bugs.py FUNCTION [ARGUMENT]: each function is a way to crash."""

import ctypes
import gc
import os
import sys
import threading

import shop


def checkout():
    shop.price()


def refund():
    shop.price()


def visit_checkout():
    shop.visit(checkout)


def read_header():
    ctypes.string_at(0)


def read_footer():
    ctypes.string_at(0)


def give_up():
    os.abort()


def give_in():
    os.abort()


def reached_otherwise():
    give_up()


def misuse():
    shop.misuse()


def walk():
    shop.visit(walk)


def overflow(depth):
    sys.setrecursionlimit(10**6)
    return overflow(int(depth) - 1) if int(depth) else walk()


def collect():
    class Cycle:
        def __del__(self):
            try:
                b"password \xff".decode()
            except UnicodeError:
                next(shop.refuse() for _ in "a")

    cycle = Cycle()
    cycle.itself = cycle
    del cycle
    gc.collect()


def deadlock(function):
    sys.setswitchinterval(1000)  # so that whoever waits for the GIL sleeps soundly
    getattr(shop, function)()


def crowded():
    heap = []
    for index in range(8):
        heap.append(os.urandom(7 << 20))
        threading.Thread(target=threading.Event().wait, name=f"idle {index}", daemon=True).start()
    checkout()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
