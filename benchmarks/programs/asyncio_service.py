"""asyncio_service.py TASKS: a service with so many suspended tasks, which aborts."""

import asyncio
import os
import sys


async def query(queue: asyncio.Queue[int]) -> int:
    return await queue.get()


async def handle_request(queue: asyncio.Queue[int]) -> int:
    return await asyncio.create_task(query(queue))


async def main() -> None:
    queue: asyncio.Queue[int] = asyncio.Queue()
    handlers = [
        asyncio.create_task(handle_request(queue), name=f"request-{number}")
        for number in range(int(sys.argv[1]) // 2)
    ]
    await asyncio.wait(handlers, timeout=0.1)
    os.abort()


asyncio.run(main())
