"""idle_loop.py HOW: an event loop that has nothing to do, because a task waits for ever."""

import asyncio
import faulthandler
import os
import sys

how = sys.argv[1]


async def bill():
    if how == "event":
        await asyncio.Event().wait()
    if how == "queue":
        await asyncio.Queue().get()


async def ship():
    if how == "ship":
        await asyncio.Event().wait()


async def main():
    tasks = asyncio.gather(bill(), ship())
    asyncio.get_running_loop().call_soon(os.write, 1, b"ready %d\n" % os.getpid())
    await tasks


faulthandler.enable()
asyncio.run(main())
