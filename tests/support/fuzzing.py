"""The fuzz targets of tests/fuzz, and their seeds, which the test programs make."""

import base64
import bz2
import gzip
import json
import lzma
import random
import shutil
import zlib
from pathlib import Path

from gdbext import build_id
from support import (
    archives,
    cores,
    crashpad,
    layouts,
    ledger,
    logs,
    minidump,
    pieces,
    pythons,
    tracing,
    wrappers,
)
from support.elfcore import Core
from support.sample_logs import SAMPLES
from support.tools import ROOT, gdbext, run

SOURCES = ROOT / "tests" / "fuzz"
TARGETS = (
    "core",
    "minidump",
    "apport",
    "log",
    "trace",
    "cpython",
    "address_cache",
    "heap",
    "archive",
    "pieces",
    "inflate",
)
# Without /usr/lib/debug, since reading libc's DWARF would take most of the time.
SYSTEM_FOLDERS = ("/lib", "/lib64", "/usr/bin", "/usr/lib/x86_64-linux-gnu", "/usr/lib32")
SLIM_NOTE = b"GDBEXT"


def sources_of(target):
    return [SOURCES / f"{target}.c", SOURCES / "harness.c"]


def apport_report(packed, newline=b"\n"):
    lines = [b" " + base64.b64encode(packed[at : at + 1000]) for at in range(0, len(packed), 1000)]
    fields = [b"ProblemType: Crash", b"Signal: 11", b"CoreDump: base64", *lines, b"Uname: Linux"]
    return newline.join([*fields, b""])


class Seeds:
    """Each target has a method that yields its seeds. What else they need goes in `folder`.

    `corpus` gives a Case by name. With `few`, slow kinds are left out.
    """

    def __init__(self, folder, corpus, few):
        self.folder, self.corpus, self.few = folder, corpus, few
        # The targets open no path that an input names, except through these links.
        for visible in SYSTEM_FOLDERS:
            self._show(Path(visible))

    def _show(self, path):
        # The dot keeps setuptools, which follows links, from searching the system for packages.
        link = self.folder / ".root" / path.relative_to("/")
        if not link.is_symlink():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path)

    def _place(self, name):
        """An empty folder whose programs the targets can find."""
        folder = self.folder / name
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        self._show(folder)
        return folder

    def _case(self, name):
        case = self.corpus(name)
        self._show(case.folder)
        return case

    def _slim(self, dump):
        packed = gdbext("slim", "--env", "-o", "-", dump, input=b"").stdout
        return run("zstd", "-d", input=packed).stdout

    def _small_whole_core(self, case):
        """An ordinary core, with its link map and headers, as small as a slim one."""
        scratch = self.folder / "scratch"
        scratch.write_bytes(self._slim(case.core))
        core = Core(scratch)
        core.notes = [(kind, note) for kind, note in core.notes if SLIM_NOTE not in note[:20]]
        return core.write(scratch).read_bytes()

    def core(self):
        names = ["uncaught-exception", "altstack-reraise", "i386-assert", "deadlock"]
        if not self.few:
            names += ["rust-panic", "musl-abort", "null-call", "smashed-return", "double-free"]
            names += ["jit-frame-pointers", "no-unwind-tables", "tail-calls-sigfpe", "wild-jump"]
            names += ["gcore-snapshot", "coroutine-sigbus", "call-after-dlclose", "non-pie-thread"]
        for case in map(self._case, names):
            slim = self._slim(case.core)
            yield slim
            if slim[4] == 2:  # 64 bits
                yield self._small_whole_core(case)
        if not self.few:
            for name in ("uncaught-exception", "no-unwind-tables", "null-call"):
                yield self._slim(self._case(f"aarch64-{name}").core)
            folder = self._place("check")
            yield self._slim(cores.crash(folder, logs.build(folder, "glog"), "check"))
        yield from (gzip.compress(slim), lzma.compress(slim, preset=0))
        yield from (run(tool, input=slim).stdout for tool in ("zstd", "lz4"))

    def minidump(self):
        folder = self._place("minidumps")
        for name in ("inline-o2", "uncaught-exception", "non-pie-thread", "assert-first"):
            program = self._case(name).folder / "app"
            yield crashpad.crash(folder / "database", program).read_bytes()
        if not self.few:
            dump = minidump.by_lldb(folder, self._case("inline-o2").folder / "app")
            yield dump.read_bytes()
            yield minidump.as_breakpad(dump).write(folder / "breakpad").read_bytes()

    def apport(self):
        core = self._small_whole_core(self._case("inline-o2"))
        yield apport_report(gzip.compress(core))
        yield apport_report(zlib.compress(core), b"\r\n")
        yield b"\xef\xbb\xbf" + apport_report(core)
        yield apport_report(b"")

    def archive(self):
        case, folder = self._case("inline-o2"), self._place("packages")
        core = gzip.compress(self._slim(case.core))
        elf = (case.folder / "app").read_bytes()[:1024]
        files = {"usr/bin/app": elf, "usr/lib": archives.FOLDER, "lib": archives.link("usr/lib")}
        files.update({"bin": archives.link("/usr/bin"), "hard": archives.link("bin/app", b"1")})
        layers = [files, {"usr/.wh.lib": b"", "bin/.wh..wh..opq": b"", "lib/a": elf}]
        tar = archives.tar_of({"core.gz": core, "run.log": b"fine\n", **files})
        yield from (tar, bz2.compress(tar), run("lz4", "-l", input=tar).stdout)
        yield b"\x5e\x2a\x4d\x18\2\0\0\0hi" + run("zstd", input=tar).stdout
        yield archives.zip_of({"a.tar": tar, "pkg-a.tar.zst": archives.tar_of(files), "app": elf})
        yield archives.tar_of(archives.docker_save(layers, [files]))
        yield archives.tar_of(archives.oci_layout(amd64=layers, arm64=[files]))
        (folder / "tree").mkdir()
        (folder / "tree/shop").write_bytes(elf)
        yield archives.deb_of(folder / "tree", folder / "a.deb", "none").read_bytes()
        yield archives.rpm_of(folder / "tree", folder / "a.rpm", "w.ufdio").read_bytes()

    def log(self):
        root, programs = self._place("logging"), self._place("log-programs")
        every = ("null", "assert", "throw", "twice", "call", "backtrace")
        plan = {"plain": every, "glog": (*every, "check"), "own": ("", "markup")}
        if not self.few:
            plan["abseil"] = plan["own-exported"] = plan["own-fixed"] = ("null",)
            plan["abseil-2024"] = plan["glog-0.7"] = ("null", "check")
            plan["clang-asan"] = plan["gcc-asan"] = plan["gcc-tsan"] = ("null", "freed")
        for variant, ways in plan.items():
            program = logs.build(root, variant)
            if variant in ("plain", "glog", "own"):
                (programs / variant).symlink_to(program)
            environment = logs.handler_environment() if variant == "plain" else None
            for how in ways:
                log = logs.log_of(program, *filter(None, [how]), env=environment)
                yield log.encode()
            yield from (logs.dress(log, each, "\r\n").encode() for each in ("journald", "compose"))
        yield gzip.compress(log.encode())
        yield from (text.encode() for text, _ in SAMPLES.values())
        records = ({"log": f"{line}\t\x1b[m\n", "stream": "stderr"} for line in log.splitlines())
        yield "\n".join(json.dumps(each, separators=(",", ":")) for each in records).encode()
        yield from (wrappers.wrap(log, each).encode() for each in wrappers.WRAPPERS)
        (programs / "listed").symlink_to(logs.build(root, "listed"))
        crash = layouts.parse(logs.log_of(programs / "listed", "assert"))
        yield from (layouts.lay_out(crash, each).encode() for each in layouts.LAYOUTS)
        yield layouts.REDIS_THREADS.encode()
        yield b"FATAL ERROR: out of memory\n 1: 0xb7a940 node::Abort() [node]\n 2: 0xa8  [node]\n"
        yield b"```memory allocation of 64 bytes failed\nstack backtrace:\n 0: a&lt;T&gt;```\n"
        if not self.few:
            for variant in ("backward", "backward-dw"):
                yield logs.log_of(logs.build(root, variant), "null").encode()
        yield b"0x1189\n11a0\n\n0x1200\r\n"  # an odd size has the target name a program
        yield (
            b"[1.5] shop[77]: segfault at 0 ip 000055c02aac138d sp 00007ffce47211a8 error 6 "
            b"in shop[55c02aac1000+1000] likely on CPU 0\n"
            b"[1.5] Code: 48 89 e5 31 c0 <c7> 00 01 00 00 00 5d c3\n"
        )
        yield (
            b"traps: shop[77] trap divide error ip:55c02aac138d sp:7ffce47211a8 error:0 "
            b"in shop[138d,55c02aac1000+1000]\n"
        )

    def trace(self):
        folder = self._place("traces")
        build = tracing.builder(folder)
        for arguments in (("fib", 5), ("even", 6, "ping", 3, "branch", 3), ("ackermann", 2)):
            yield tracing.record(folder, build("known.c"), *arguments)[0].read_bytes()
        small_rings = {**tracing.PRELOAD, "GDBEXT_RING_CALLS": "32"}
        yield self._slim(cores.crash(folder, build("crash.c"), "null", env=small_rings))
        limit = {"GDBEXT_TRACE_TIMELINE": 40, "GDBEXT_TRACE_PATHS": 5}
        yield tracing.record(folder, build("crash.c"), "null", env=limit, status=None)[
            0
        ].read_bytes()

    def cpython(self):
        builds = (pythons.DEBIAN, "3.8", "3.14t") if self.few else pythons.BUILDS
        chance = random.Random(1)
        for number, build in enumerate(builds):
            if build != pythons.DEBIAN:
                self._show(pythons.interpreter(build).parents[1])
            pythons.crash_script(
                self._place(f"python/{build}"), build, "everything.py", stack_kib=512
            )
            for edits in (0, 1, 2, 4, 8, 16):
                yield bytes([number, *(chance.randrange(256) for _ in range(12 * edits))])

    def address_cache(self):
        case, cache = self._case("tail-calls-sigfpe"), self._place("first-cache")
        (self.folder / "cached-core").write_bytes(self._small_whole_core(case))
        gdbext("report", case.core, env={"XDG_CACHE_HOME": cache})
        own = build_id(case.folder / "app")
        (file,) = cache.rglob(f"{own}-*")
        yield file.read_bytes()

    def pieces(self):
        case, store = self.corpus("tail-calls-sigfpe"), self._place("pieces-store")
        (self.folder / "pieces-core").write_bytes(self._small_whole_core(case))
        program = pieces.enlarge(case.folder / "app", self.folder / "pieces-app")
        gdbext("symbols", "publish", program, "--to", store)
        content = pieces.pieces_of(store, program).read_bytes()
        yield from (content, pieces.with_plain_blocks(content))

    def inflate(self):
        chance = random.Random(1)
        words = [chance.randbytes(chance.randrange(1, 12)) for _ in range(300)]
        units = (
            b"".join(chance.choices(words, k=chance.choice([1, 100, 9000]))) + bytes(number * 99)
            for number in range(70)
        )
        section = b"".join(len(unit).to_bytes(4, "little") + unit for unit in units)
        for level, strategy in (
            (0, 0),
            (1, 0),
            (9, 0),
            (6, zlib.Z_FIXED),
            (6, zlib.Z_HUFFMAN_ONLY),
        ):
            for content in (section, section[:3000]):
                packer = zlib.compressobj(level, wbits=-15, strategy=strategy)
                yield packer.compress(content) + packer.flush()

    def heap(self):
        folder = self._place("heap")
        core = cores.crash(folder, ledger.build(folder), 1, 2, 40, stack_kib=256)
        yield run("zstd", "-c", core, input=b"").stdout
        for whole in (core, self._case("double-free").core):
            yield whole.read_bytes()

    def write(self, target, folder):
        folder.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(getattr(self, target)()):
            (folder / f"seed-{number}").write_bytes(seed)
        return folder
