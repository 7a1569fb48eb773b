"""many_tasks.py COUNT [guest]: aborts with so many tasks; `guest`: in a sub-interpreter."""

import asyncio
import os
import sys


async def query(queue, text):
    return await queue.get() + text


async def handle_request(queue):
    text = "-".join(["private", "text", "of", "a", "user"])
    return await asyncio.create_task(query(queue, text))


async def main(count):
    queue = asyncio.Queue()
    handlers = [
        asyncio.create_task(handle_request(queue), name=f"request-{number}")
        for number in range(count // 2)
    ]
    await asyncio.wait(handlers, timeout=0)
    os.abort()


if __name__ == "__main__" and "guest" in sys.argv:
    interpreters = __import__(
        "_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters"
    )
    script = f"import sys; sys.path.append({os.path.dirname(__file__)!r}); import many_tasks\n"
    script += f"many_tasks.asyncio.run(many_tasks.main({sys.argv[1]}))"
    interpreters.run_string(interpreters.create(), script)
elif __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1])))
