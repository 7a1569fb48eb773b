"""Times commands side by side and prints the figures as a Markdown table."""

from __future__ import annotations

import os
import shlex
import shutil
import signal
import statistics
import subprocess
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

PROGRAMS = Path(__file__).resolve().parent / "programs"
WORK = Path(__file__).resolve().parents[1] / "build" / "bench"
CACHE = WORK / "cache"
TIME_LIMIT_S = 20
# A command is repeated until it has used this much time, at most MAX_RUNS times.
BUDGET_S = 3
MAX_RUNS = 101


@dataclass
class Timing:
    name: str
    seconds: float
    peak_mb: float
    finished: bool


def empty_cache() -> None:
    shutil.rmtree(CACHE, ignore_errors=True)


def run_once(name: str, command: str, folder: Path, expect: str, with_peak: bool = False) -> Timing:
    environment = {**os.environ, "XDG_CACHE_HOME": str(CACHE), "DEBUGINFOD_URLS": ""}
    with tempfile.TemporaryFile() as output, tempfile.NamedTemporaryFile("r") as peak:
        # Starting a shell or `time` takes about a millisecond, so each runs only when needed.
        argv = ["sh", "-c", command] if set(command) & set("|&;<>$*=(") else shlex.split(command)
        if with_peak:  # a child's peak starts at its parent's, so a small parent has to measure it
            argv = ["/usr/bin/time", "-q", "-f", "%M", "-o", peak.name, *argv]
        started = time.perf_counter()
        process = subprocess.Popen(
            argv,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        limit = threading.Timer(TIME_LIMIT_S, os.killpg, (process.pid, signal.SIGKILL))
        limit.start()
        process.wait()
        seconds = time.perf_counter() - started
        limit.cancel()
        if seconds >= TIME_LIMIT_S:
            return Timing(name, seconds, 0, finished=False)
        output.seek(0)
        text = output.read().decode(errors="replace")
        if expect not in text:
            raise SystemExit(f"{name} did not print {expect!r}:\n{text[-2000:]}")
        return Timing(name, seconds, int(peak.read() or 0) / 1024, finished=True)


def measure(
    name: str,
    command: str,
    folder: Path,
    expect: str = "",
    before: Callable[[], None] | None = None,
) -> Timing:
    """The median time of a shell command whose output must hold `expect`.

    `before` runs, untimed, ahead of each run: pass `empty_cache` for a cold figure.
    """
    runs: list[Timing] = []
    while len(runs) < MAX_RUNS and sum(run.seconds for run in runs) < BUDGET_S:
        if before:
            before()
        runs.append(run_once(name, command, folder, expect, with_peak=not runs))
    seconds = statistics.median(run.seconds for run in runs)
    return Timing(name, seconds, runs[0].peak_mb, runs[-1].finished)


def show(title: str, ours: list[Timing], peers: list[Timing]) -> None:
    fastest = min(peer.seconds for peer in peers)
    print(f"\n### {title}\n\n| Command | Time | Peak memory | Fastest peer's time / this |")
    print("|---|---|---|---|")
    for timing in ours + peers:
        if timing.finished:
            figures = f"{timing.seconds * 1000:,.1f} ms | {timing.peak_mb:.0f} MB"
            print(f"| {timing.name} | {figures} | {fastest / timing.seconds:.2f}x |", flush=True)
        else:
            print(f"| {timing.name} | over {TIME_LIMIT_S} s | | |", flush=True)
