"""asyncio tasks in every state. Saves what asyncio says of them, and crashes inside a task.

tasks.py c | python | uvloop: whose tasks and loop to use.
"""

import ctypes
import gc
import sys
import threading
import types

if sys.argv[1] == "python":
    sys.modules["_asyncio"] = None

import asyncio

import truth

SECRET = "-".join(["private", "text", "of", "a", "user"])
# What Python has no attribute for: the generator behind an awaitable such as __anext__()'s.
WRAPPERS = ("coroutine_wrapper", "async_generator_asend", "async_generator_athrow")
loops, kept = [], []


class OwnTask(asyncio.Task):
    pass


class Deferred:
    def __await__(self):
        return forever().__await__()


class Foreign:
    """A coroutine by its methods alone, as Cython's are."""

    def __init__(self):
        inner = forever()
        self.send, self.throw, self.close = inner.send, inner.throw, inner.close

    send = throw = close = __await__ = lambda self: None


async def forever():
    await asyncio.get_running_loop().create_future()


async def handle(request):
    body = request + SECRET
    await forever()
    return body


@types.coroutine
def legacy():
    yield from forever()


async def through_generator():
    await legacy()


async def rows():
    try:
        yield 1
        await forever()
    finally:
        await forever()


async def through_async_generator():
    async for _ in rows():
        pass


async def through_anext():
    generator = rows()
    await generator.__anext__()
    await (anext(generator, None) if sys.version_info >= (3, 10) else generator.__anext__())  # noqa: F821


async def closing():
    generator = rows()
    await generator.__anext__()
    await generator.aclose()


async def awaits(awaitable):
    await awaitable


async def gathers(*awaitables):
    await asyncio.gather(*awaitables)


async def spawns():
    await asyncio.create_task(asyncio.sleep(3600))


def endless():
    while True:
        yield


@types.coroutine
def yields_in_a_loop():
    for _ in endless():  # that generator is on top of the stack, but is not awaited
        yield


async def deep(levels):
    await (deep(levels - 1) if levels else forever())


async def returns():
    return SECRET


async def fails():
    raise KeyError(SECRET)


def start(name, coroutine):
    kept.append(asyncio.get_running_loop().create_task(coroutine, name=name))
    return kept[-1]


def new_loop():
    loops.append(__import__("uvloop" if sys.argv[1] == "uvloop" else "asyncio").new_event_loop())
    return loops[-1]


def other_thread(name, stays, ready):
    async def serve():
        start(name, forever())
        await asyncio.sleep(0)
        if stays:
            asyncio.get_running_loop().call_soon(ready.set)
            await forever()

    loop = new_loop()
    kept.append(loop.create_task(serve(), name=f"{name}-main"))
    loop.run_until_complete(kept[-1])
    ready.set()


def chain_of(awaitable):
    frames = []
    while True:
        if type(awaitable).__name__ in (*WRAPPERS, "anext_awaitable"):
            awaitable = gc.get_referents(awaitable)[0]
            continue
        for prefix, link in (("cr", "await"), ("gi", "yieldfrom"), ("ag", "await")):
            frame = getattr(awaitable, f"{prefix}_frame", None)
            if frame:
                frames.insert(0, truth.frames_from(frame)[0][:3])
                awaitable = getattr(awaitable, f"{prefix}_{link}")
                break
        else:
            return frames


def record():
    """Call it on the line that crashes. Returns None, which ctypes passes as NULL."""
    truth.settle()
    tasks = {}
    # From 3.14, all_tasks() omits the tasks that are written in Python.
    listers = (asyncio.all_tasks, getattr(asyncio.tasks, "_py_all_tasks", asyncio.all_tasks))
    for task in {task for loop in loops for lister in listers for task in lister(loop)}:
        coroutine = task.get_coro()
        if getattr(coroutine, "cr_running", False):
            stack = truth.frames_from(sys._getframe(1))
            below = len(truth.frames_from(coroutine.cr_frame)) - 1
            frames = [frame[:3] for frame in stack[: len(stack) - below]]
        else:
            frames = chain_of(coroutine)
        # From 3.12 this call turns a default name into text, so most tasks are spared it.
        is_sleeper = getattr(coroutine, "__name__", "") == "sleep"
        waiter = task._fut_waiter
        tasks.setdefault("sleepers" if is_sleeper else task.get_name(), []).append(
            [frames, id(waiter) if waiter and not waiter.done() else None]
        )
    truth.save({}, tasks=tasks)


def crash():
    ctypes.memset(record(), 0, 1)


async def crashes():
    crash()


async def main():
    loop = asyncio.get_running_loop()
    for name, stays in (("second-loop", True), ("ended-thread", False)):
        ready = threading.Event()
        thread = threading.Thread(target=other_thread, args=(name, stays, ready), daemon=True)
        thread.start()
        ready.wait()
        if not stays:
            thread.join()
    handlers = [start(f"handler-{i}", handle(str(i))) for i in range(12)]
    for function in (through_generator, through_async_generator, through_anext, closing):
        start(function.__name__, function())
    for i in range(3):
        start(f"spawner-{i}", spawns())
    lock = asyncio.Lock()
    await lock.acquire()
    start("locked", lock.acquire())
    start("dæmon ☃", awaits(Deferred()))
    start("supervisor", awaits(handlers[0]))
    start("gatherer", gathers(start("returned", returns()), *handlers[:5]))
    start("deep", deep(40))
    start("spinner", awaits(yields_in_a_loop()))
    start("foreign", Foreign())
    kept.append(OwnTask(forever(), name="subclass"))
    kept.append(asyncio.tasks._PyTask(forever(), name="in-python"))
    kept.append(asyncio.tasks._PyTask(returns(), name="returned-in-python"))
    signal = loop.create_future()
    start("woken", awaits(signal))
    start("failed", fails())
    cancelled = start("cancelled", forever())
    loop.create_task(forever(), name="freed")._log_destroy_pending = False
    await asyncio.sleep(0)
    cancelled.cancel()
    for _ in range(3):
        await asyncio.sleep(0)
    gc.collect()
    signal.set_result(SECRET)
    start("new", forever())
    if sys.version_info >= (3, 12):
        kept.append(asyncio.Task(forever(), loop=loop, name="was-eager", eager_start=True))
        asyncio.Task(returns(), loop=loop, name="returned-eagerly", eager_start=True)
        asyncio.Task(crashes(), loop=loop, name="eager", eager_start=True)
    crash()


new_loop().run_until_complete(loops[0].create_task(main(), name="main"))
