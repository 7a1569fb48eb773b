"""Runs a job once for each call that can fail, with that call failing, and then again unharmed.

    python -m support.sweep JOB memory|files MOST ARGUMENT...

It needs tests/programs/refuse.c in LD_PRELOAD, and prints a line of JSON for each run, the first
without a fault. Of more than MOST calls it takes a seeded sample. Each run is a fork in a folder of
its own, which also has its caches.
"""

import ctypes
import hashlib
import json
import os
import random
import shutil
import sys
import tempfile
from pathlib import Path

from gdbext import _native
from gdbext._native import to_json
from gdbext.commands.dispatch import dispatch
from gdbext.commands.host import Host
from gdbext.errors import Error
from gdbext.session import Session

PRELOADED = ctypes.CDLL(None)
IN_ENGINE = ctypes.c_int.in_dll(PRELOADED, "in_engine")


def marked(function):
    def call(*arguments, **keywords):
        IN_ENGINE.value += 1
        try:
            return function(*arguments, **keywords)
        finally:
            IN_ENGINE.value -= 1

    return call


def command(name, *arguments):
    return lambda: dispatch(name, f"gdbext {name}", list(arguments), Host())


def one_session(dump, symbols):
    """What a failure leaves in memory shows only to a session that lives on."""
    session = Session([symbols], system_debug=symbols)

    def report():
        try:
            Host().write(to_json(session.report(dump)))
        except (Error, OSError, MemoryError) as error:
            Host().say(repr(error))
            return 1
        return 0

    return report


def written_files():
    files = (file for file in Path("out").rglob("*") if file.is_file())
    return {str(file): hashlib.sha256(file.read_bytes()).hexdigest() for file in files}


def observe(job, victim, counts_memory):
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        with open(name, "w") as file:
            os.dup2(file.fileno(), descriptor)
    PRELOADED.refuse(ctypes.c_long(victim), counts_memory)
    try:
        status = int(job())
    except Exception as error:
        status = f"uncaught {error!r}"
    calls = PRELOADED.stop_refusing()
    output, said = (Path(name).read_text() for name in ("stdout", "stderr"))
    files = written_files()
    return {"status": status, "output": output, "said": said, "files": files, "calls": calls}


def in_child(work, folder):
    """What `work` returns, or how its process ended."""
    os.makedirs(f"{folder}/out")
    answer = Path(folder, "answer")
    child = os.fork()
    if not child:
        try:
            os.chdir(folder)
            answer.write_text(json.dumps(work()))
        finally:
            os._exit(0)
    status = os.waitpid(child, 0)[1]
    if answer.exists():
        return json.loads(answer.read_text())
    return {"status": f"wait status {status}", "said": Path(folder, "stderr").read_text()}


def main(name, kind, most, *arguments):
    folder = tempfile.mkdtemp(dir=os.getcwd()) + "/run"
    for variable in ("XDG_CACHE_HOME", "XDG_STATE_HOME", "DEBUGINFOD_CACHE_PATH"):
        os.environ[variable] = f"{folder}/{variable}"
    del os.environ["LD_PRELOAD"]
    for key, function in vars(_native).copy().items():
        if callable(function):
            setattr(_native, key, marked(function))

    def make_job(victim):
        words = [word.replace("{run}", f"{kind}{victim}") for word in arguments]
        return one_session(*words) if name == "session" else command(name, *words)

    def twice(victim):
        job = make_job(victim)
        return {**observe(job, victim, kind == "memory"), "next": observe(job, 0, False)}

    # One run in this process imports what the job needs, so that the forks are quick.
    results = os.fdopen(os.dup(1), "w")
    os.makedirs(f"{folder}/out")
    os.chdir(folder)
    observe(make_job("-first"), 0, False)
    os.chdir("..")

    def run(victim):
        shutil.rmtree(folder)
        result = {"victim": victim, **in_child(lambda: twice(victim), folder)}
        if "next" not in result:
            shutil.rmtree(f"{folder}/out")
            result["next"] = in_child(lambda: observe(make_job(victim), 0, False), folder)
        print(json.dumps(result), file=results, flush=True)
        return result

    calls = run(0)["calls"]
    for victim in sorted(random.Random(name).sample(range(1, calls + 1), min(calls, int(most)))):
        run(victim)


if __name__ == "__main__":
    main(*sys.argv[1:])
