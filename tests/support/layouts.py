"""A real crash's frames, laid out as programs do that are too large to install for a test."""

import functools
import signal
from typing import NamedTuple

from support.tools import run

DESCRIPTIONS = {11: "Segmentation fault", 6: "Aborted", 8: "Floating point exception"}
TRAMPOLINE, INTERRUPTED = 1, 2  # frames; the handler's own comes first


class Frame(NamedTuple):
    address: int
    bias: int
    symbol_start: int
    symbol: str
    path: str

    @property
    def offset(self):
        return self.address - self.bias

    @property
    def name(self):
        return _demangled(self.symbol)

    @property
    def in_symbol(self):
        return self.address - self.symbol_start


class Crash(NamedTuple):
    words: str  # what the program printed before the signal
    signal: int
    code: int
    address: int
    pid: int
    frames: list

    @property
    def description(self):
        return DESCRIPTIONS[self.signal]


@functools.lru_cache(maxsize=None)
def _demangled(symbol):
    return symbol and run("c++filt", symbol).stdout.strip()


def parse(output):
    """From what programs/logs/listing.cc prints."""
    words = "".join(line for line in output.splitlines(True) if line[0] != "=")
    head, *rows = (line[1:].split(" ", 4) for line in output.splitlines() if line[0] == "=")
    frames = [Frame(*(int(n, 16) for n in row[:3]), row[3].strip("-"), row[4]) for row in rows]
    return Crash(words, int(head[0]), int(head[1]), int(head[2], 16), int(head[3]), frames)


def _symbols(frame, name=None):
    place = (
        f"{name or frame.symbol}+{frame.in_symbol:#x}" if frame.symbol else f"+{frame.offset:#x}"
    )
    return f"{frame.path}({place})"


def boost(crash):
    yield f"Caught signal {crash.signal}"
    for n, f in enumerate(crash.frames):
        yield f"{n:2}# {f.name or f'0x{f.address:016X}'} in {f.path}"


def rust(crash):
    yield f"Caught signal {crash.signal}"
    for n, f in enumerate(crash.frames):
        yield f"{n:4}:     {f.address:#x} - {f.name or '<unknown>'}"


def folly(crash, relative=True):
    reason = "address not mapped to object" if crash.code > 0 else crash.code
    sender = "" if crash.code > 0 else f"(maybe from PID {crash.pid}, UID 0) "
    yield "*** Aborted at 1800000000 (Unix time, try 'date -d @1800000000') ***"
    yield (
        f"*** Signal {crash.signal} ({signal.Signals(crash.signal).name}) ({crash.address:#x}) "
        f"received by PID {crash.pid} (pthread TID 0x7f3d60ee0280) (linux TID {crash.pid}) "
        f"{sender}(code: {reason}), stack trace: ***"
    )
    for n, f in enumerate(crash.frames):
        address = (f.offset if relative else f.address) - (n != INTERRUPTED)
        yield f"    @ {address:016x} {f.name or '(unknown)'}"


def envoy(crash):
    prefix = "[2027-01-02 10:00:00.653][7][critical][backtrace] [./source/server/backtrace.h:127] "
    yield f"{prefix}Caught {crash.description}, suspect faulting address {crash.address:#x}"
    yield f"{prefix}Backtrace (use tools/stack_decode.py to get line numbers):"
    yield f"{prefix}Envoy version: 7b8baff1/1.31.0/Clean/RELEASE/BoringSSL"
    yield f"{prefix}Address mapping: 5c767e15f000-5c7680bb8000 /usr/local/bin/envoy"
    for n, f in enumerate(crash.frames[TRAMPOLINE:]):
        name = f.name.partition("(")[0] + "()" * ("(" in f.name)
        yield f"{prefix}#{n}: {name}{' ' * bool(name)}[{f.address:#x}]"


def _seastar_frames(crash):
    program = crash.frames[0].path
    return [f"{f.path}+" * (f.path != program) + f"{f.offset - 1:#x}" for f in crash.frames]


def seastar(crash):
    what = "Aborting" if crash.signal == signal.SIGABRT else crash.description
    yield f"{what} on shard 0, in scheduling group main."
    yield "Backtrace:"
    yield from (f"  {frame}" for frame in _seastar_frames(crash))


def seastar_row(crash):
    yield next(seastar(crash))
    yield "Backtrace: " + " ".join(_seastar_frames(crash))


def clickhouse(crash):
    prefix = "2027.01.02 10:00:00.935536 [ 520 ] {} <Fatal> BaseDaemon: "
    frames = crash.frames[INTERRUPTED:]
    banner = [
        "########################################",
        f"(version 24.2.2.71) (from thread 297) (no query) Received signal {crash.description} "
        f"({crash.signal})",
        f"Address: {crash.address:#x}. Access: read. Address not mapped to object.",
        "Stack trace: " + " ".join(f"{f.address + (f is frames[0]):#018x}" for f in frames),
    ]
    yield from (prefix + line for line in banner * 2)  # in short, and in full
    for n, f in enumerate(frames):
        yield "2027.01.02 10:00:00.935540 [ 41 ] {} <Trace> Merges: 3. part is done"
        yield f"{prefix}{n + 2}. {f.name or '?'} @ {f.offset + (not n):#018x} in {f.path}"


def ceph(crash):
    for prefix in ("", "2027-01-02T10:00:00.405+0000 7f7a7eaad640 -1 "):
        yield f"{prefix}*** Caught signal ({crash.description}) **"
        yield " in thread 7f7a7eaad640 thread_name:shop"
        yield " ceph version 16.2.15 (618f4408) pacific (stable)"
        for n, f in enumerate(crash.frames[TRAMPOLINE:], 1):
            if f.symbol and f.name == f.symbol:
                yield f" {n}: {f.name}()"
            else:
                place = f"({f.name}+{f.in_symbol:#x})" if f.symbol else _symbols(f)
                yield f" {n}: {place} [{f.address:#x}]"


def _database(crash, describe):
    yield f"270102 10:00:00 [ERROR] mariadbd got signal {crash.signal} ;"
    yield from ["Your help in reporting this bug lets us fix it."] * 25
    yield "stack_bottom = 0x0 thread_stack 0x49000"
    for f in crash.frames:
        yield from describe(f)


def mariadb(crash):
    def describe(f):
        if f.symbol == "__libc_start_main":
            return [
                f"csu/libc-start.c:128(call_init)[{f.address:#x}]",
                "addr2line: 'x': No such file",
            ]
        return [f"{_symbols(f)}[{f.address:#x}]"]

    return _database(crash, describe)


def mysql(crash):
    return _database(crash, lambda f: [f"{_symbols(f, f.name)} [{f.address:#x}]"])


def llvm_columns(crash):
    yield "PLEASE submit a bug report and include the crash backtrace."
    yield "Stack dump:"
    yield "0.\tProgram arguments: shop null"
    yield "Stack dump without symbol names (ensure you have llvm-symbolizer in your PATH):"
    for n, f in enumerate(crash.frames):
        name = f" {f.name} + {f.in_symbol}" if f.symbol else ""
        yield f"{n:<2} {f.path.rpartition('/')[2]:<9} {f.address:#018x}{name}"
    yield f"{crash.description} (core dumped)"


REDIS_THREADS = """\
41:M 02 Jan 2027 10:00:00.780 # ==> t_set.c:5 'ok' is not true

------ STACK TRACE ------

43 bio_aof
redis-server *:6379(bioProcessBackgroundJobs+0x1f2)[0x55bfeb7a14f2]

41 redis-server *
redis-server *:6379(saddCommand+0x280)[0x55bfeb76c231]
redis-server *:6379(call+0x109)[0x55bfeb6b3a89]

44 bio_lazy_free
redis-server *:6379(bioProcessBackgroundJobs+0x1f2)[0x55bfeb7a14f2]
"""

LAYOUTS = {
    "boost": boost,
    "rust": rust,
    "folly": folly,
    "folly-absolute": lambda crash: folly(crash, relative=False),
    "envoy": envoy,
    "seastar": seastar,
    "seastar-row": seastar_row,
    "clickhouse": clickhouse,
    "ceph": ceph,
    "mariadb": mariadb,
    "mysql": mysql,
    "llvm-columns": llvm_columns,
}


def lay_out(crash, layout):
    return crash.words + "".join(f"{line}\n" for line in LAYOUTS[layout](crash))
