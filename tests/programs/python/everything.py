"""Crashes with the GIL held, while other threads wait in every kind of frame."""

import asyncio
import ctypes
import functools
import queue
import sys
import threading

from truth import record, settle

forever = threading.Lock()
forever.acquire()
UNUSUAL = """
def größe(then): return 计算(then)
def 计算(then): return 𠮷田(then)
def 𠮷田(then): return then()
"""
unusual = {}
exec(compile(UNUSUAL, "données/模块 🐍\udcff\x1b[2J.py", "exec"), unusual)


def traced(function):
    @functools.wraps(function)
    def wrapper(*arguments):
        return function(*arguments)

    return wrapper


class Parser:
    class Field:
        def __init__(self, then):
            then()

    @staticmethod
    @traced
    def parse(then):
        def field():
            return Parser.Field(then)

        return field()


def rows():
    yield 1
    yield forever.acquire()


def table():
    yield from rows()


async def fetch():
    await asyncio.sleep(0)
    return sum(row for row in table())


async def serve():
    await asyncio.gather(asyncio.sleep(600), fetch())


def even(n):
    if n == 0:
        return forever.acquire()
    if n % 10 == 0:
        return next(map(odd, [n - 1]))
    return odd(n - 1)


def odd(n):
    return even(n - 1)


def sort(then):
    compare = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(lambda a, b: then())
    ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), ctypes.c_size_t(2), ctypes.c_size_t(4), compare)


def crash():
    try:
        {}["port"]
    except KeyError:
        ctypes.PyDLL(None).strlen(record())


class Worker(threading.Thread):
    def run(self):
        queue.Queue().get()


def start(name, target, *arguments):
    threading.Thread(target=target, args=arguments, name=name, daemon=True).start()


sys.setrecursionlimit(10000)
start("loop", asyncio.run, serve())
start("deep", even, 600)
start('fil "é" 线程 🧵', unusual["größe"], forever.acquire)
workers = [Worker(name=f"worker {number}", daemon=True) for number in range(4)]
vars(workers[0])  # its attributes are now in a dict, and the others' are not
for worker in workers:
    worker.start()
for _ in range(100):  # so that the calls are specialised
    Parser.parse(int)
settle()
sort(lambda: Parser.parse(crash))
