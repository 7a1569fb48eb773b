"""Real crash logs, and reading what `gdbext symbolize` adds to them."""

import functools
import re
from pathlib import Path

from support.tools import NO_CORE, PROGRAMS, conda_prefix, gdbext, run

SHOP = PROGRAMS / "logs" / "shop.cc"
OWN_HANDLER = PROGRAMS / "logs" / "own_handler.c"
LISTING = PROGRAMS / "logs" / "listing.cc"
ANSWER = re.compile(r"(?: => |\((?:inlined|called) by\) )(.*?) at (\S+?):(\d+)")
# What `dress` can put before each line, given its number.
PREFIXES = {
    "journald": lambda n: f"Jan 02 10:00:{n % 60:02} host shop[4112]: ",
    "docker": lambda n: f"2027-01-02T10:00:00.{n:09}Z ",
    "compose": lambda n: "\x1b[36mshop-1  |\x1b[0m ",
    "kubernetes": lambda n: f"2027-01-02T10:00:00.{n:09}Z stderr F ",
    "docker-build": lambda n: f"#12 3.{n % 1000:03} ",
    "ctest": lambda n: "17: ",
    "gitlab": lambda n: f"\x1b[0K[{n:5}.25] /builds/gdbext/ci \x1b[31;1m| ",
}


def _newer_libraries():
    prefix = conda_prefix("logging", "glog=0.7", "libabseil=20240722")
    return prefix, [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib"]


def _abseil(env=None):
    parts = ["absl_failure_signal_handler", "absl_symbolize", *(["absl_check"] if env else [])]
    return ["-DABSEIL", *run("pkg-config", "--libs", *parts, env=env).stdout.split()]


def _command(variant):
    if variant == "glog-0.7":
        flags = ["-DGLOG", "-DGLOG_USE_GLOG_EXPORT", "-lglog", "-lgflags"]
        return ["g++", SHOP, "-O2", *_newer_libraries()[1], *flags]
    if variant == "abseil-2024":
        prefix, flags = _newer_libraries()
        flags += _abseil({"PKG_CONFIG_PATH": prefix / "lib" / "pkgconfig"})
        return ["g++", SHOP, "-O0", "-DABSEIL_CHECK", *flags]
    if variant == "abseil":
        return ["g++", SHOP, "-O0", *_abseil()]
    return {
        "plain": ["g++", SHOP, "-O2"],
        "unoptimised": ["g++", SHOP, "-O0"],
        "glog": ["g++", SHOP, "-O2", "-DGLOG", "-lglog"],
        "glog-fixed": ["g++", SHOP, "-O0", "-no-pie", "-DGLOG", "-lglog"],
        "gcc-asan": ["g++", SHOP, "-O1", "-fsanitize=address"],
        "clang-asan": ["clang++", SHOP, "-O1", "-fsanitize=address"],
        "gcc-tsan": ["g++", SHOP, "-O1", "-fsanitize=thread"],
        "listed": ["g++", SHOP, LISTING, "-O2"],
        "listed-exported": ["g++", SHOP, LISTING, "-O2", "-rdynamic"],
        "listed-fixed": ["g++", SHOP, LISTING, "-O1", "-no-pie"],
        "backward": ["g++", SHOP, LISTING, "-O0", "-DBACKWARD"],
        "backward-dw": ["g++", SHOP, LISTING, "-O0", "-DBACKWARD", "-DBACKWARD_HAS_DW=1", "-ldw"],
        "own": ["gcc", OWN_HANDLER, "-O2"],
        "own-exported": ["gcc", OWN_HANDLER, "-O2", "-rdynamic"],
        "own-fixed": ["gcc", OWN_HANDLER, "-O2", "-no-pie"],
        "own-aarch64": ["aarch64-linux-gnu-gcc", OWN_HANDLER, "-O2"],
    }[variant]


@functools.lru_cache(maxsize=None)
def build(root, variant):
    """root/VARIANT/shop, built once, with a stripped copy in root/VARIANT/stripped/."""
    program = root / "logs" / variant / "shop"
    (program.parent / "stripped").mkdir(parents=True, exist_ok=True)
    run(*_command(variant), "-g", "-o", program)
    run("llvm-strip", program, "-o", stripped(program))
    return program


def stripped(program):
    return program.parent / "stripped" / program.name


def log_of(*argv, env=None):
    """What a program prints as it dies, leaving no core."""
    settings = {"ASAN_OPTIONS": "symbolize=0", "TSAN_OPTIONS": "symbolize=0", **(env or {})}
    return run(*NO_CORE, *argv, status=None, env=settings).stderr


def handler_environment():
    return {"LD_PRELOAD": gdbext("path", "handler").stdout.strip(), "GDBEXT_REPORT_TIMEOUT": "0"}


def symbolize(log, *options, **settings):
    return gdbext("symbolize", *options, input=log, **settings)


def marks(output, source=SHOP):
    """For each answer in that source file, the comment that ends its line."""
    lines = source.read_text().splitlines()
    return [
        lines[int(line) - 1].rpartition("// ")[2]
        for _, file, line in ANSWER.findall(output)
        if Path(file).name == source.name
    ]


def dress(log, prefix, ending="\n"):
    return "".join(PREFIXES[prefix](n) + line + ending for n, line in enumerate(log.splitlines()))


def without_answers(output):
    return re.sub(rb" => [^\r\n]*(\r*\n[^\n]*\(inlined by\) [^\r\n]*)*", b"", output)


def assert_same_bug(from_log, from_core):
    assert from_log["fingerprint"]["inputs"] == from_core["fingerprint"]["inputs"]
    assert from_log["fingerprint"]["id"] == from_core["fingerprint"]["id"]
    assert from_log["crash"]["signal"] == from_core["crash"]["signal"]
