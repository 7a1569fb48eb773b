"""The filter, on what real programs print."""

import gzip
import json
import os
import platform
import random
import re
import shutil
import subprocess

import pytest

from support import logs
from support.logs import OWN_HANDLER, log_of, marks, stripped, symbolize
from support.servers import debuginfod
from support.tools import gdbext, run

CALLERS = ["total", "checkout", "main"]


@pytest.fixture
def built(tmp_path_factory):
    return lambda variant: logs.build(tmp_path_factory.getbasetemp(), variant)


@pytest.fixture
def samples(built):
    """A log of each format, the file that it needs named, and its source."""
    return [
        (log_of(stripped(built("glog")), "null"), built("glog"), logs.SHOP),
        (log_of(built("glog-0.7"), "check"), built("glog-0.7"), logs.SHOP),
        (log_of(built("abseil"), "null"), built("abseil"), logs.SHOP),
        (log_of(built("gcc-asan"), "freed"), built("gcc-asan"), logs.SHOP),
        (log_of(built("own")), built("own"), OWN_HANDLER),
        (log_of(built("own"), "markup"), built("own"), OWN_HANDLER),
        (handler_log(built("unoptimised")), built("unoptimised"), logs.SHOP),
    ]


def handler_log(program):
    return log_of(program, "null", env=logs.handler_environment())


@pytest.mark.parametrize("variant", ["glog", "glog-fixed", "glog-0.7"])
@pytest.mark.parametrize("strip", [False, True])
def test_glog(built, variant, strip):
    program = built(variant)
    for how, innermost in (("null", "price"), ("check", "check"), ("assert", "assert")):
        done = symbolize(log_of(stripped(program) if strip else program, how), "--exe", program)
        assert marks(done.stdout)[-4:] == [innermost, *CALLERS], done.stdout
        assert "libc_start_call_main.h:" in done.stdout
        assert done.stderr == ""


@pytest.mark.parametrize("variant", ["abseil", "abseil-2024"])
def test_abseil_pc_with_its_inlined_frame(built, variant):
    output = symbolize(log_of(built(variant), "null"), "--exe", built(variant)).stdout
    assert marks(output)[:2] == ["read", "price"]
    assert "(inlined by) shop::price(char const*, int) at " in output


def test_abseil_list_of_frames(built):
    """Packaged Abseil has no frame pointers and lists nothing, so glog's frames are recast."""
    frames = re.findall(r"@ +(0x[0-9a-f]{6,}) ", log_of(stripped(built("glog")), "null"))
    _, trampoline, pc, *callers = frames
    log = (
        "*** SIGSEGV received at time=1798885197 on cpu 1 ***\n"
        f"PC: @ {pc:>18}  (unknown)  (unknown)\n"
        + "".join(f"    @ {frame:>18}  {48:9}  (unknown)\n" for frame in [trampoline, *callers])
    )
    assert marks(symbolize(log, "--exe", built("glog")).stdout)[-4:] == ["price", *CALLERS]


@pytest.mark.parametrize("variant", ["gcc-asan", "clang-asan", "gcc-tsan"])
def test_sanitizers(built, variant):
    options = ["--exe", built(variant)] if variant == "gcc-tsan" else []  # it prints no path
    output = symbolize(log_of(built(variant), "freed"), *options).stdout
    found = marks(output)
    assert found[found.index("price") :][:4] == ["price", *CALLERS], output
    assert any("delete[] stock" in line for line in found)


def test_report_that_the_sanitizer_symbolized_keeps_its_lines(built):
    log = log_of(built("gcc-asan"), "null", env={"ASAN_OPTIONS": ""})
    assert "shop.cc:" in log
    assert marks(symbolize(log).stdout) == []


@pytest.mark.parametrize("variant", ["own", "own-exported", "own-fixed"])
@pytest.mark.parametrize("arguments", [[], ["markup"]])
def test_backtrace_symbols_and_markup_through_a_signal(built, variant, arguments):
    options = ["--symbols", built(variant).parent] if arguments else []
    output = symbolize(log_of(built(variant), *arguments), *options).stdout
    assert marks(output, OWN_HANDLER)[1:] == ["store", "update", "main"], output


def test_aarch64(built):
    program = built("own-aarch64")
    log = log_of("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", stripped(program))
    output = symbolize(log, "--exe", program).stdout
    assert marks(output, OWN_HANDLER)[1:] == ["store", "update", "main"], output


def test_backtrace_symbols_fd_with_spaces_in_the_path(built, tmp_path):
    program = shutil.copy(built("plain"), tmp_path / "my shop")
    log = logs.dress(log_of(program, "backtrace"), "journald")
    assert marks(symbolize(log).stdout) == ["backtrace", *CALLERS]


def test_glog_frames_in_a_library_that_the_program_links(tmp_path):
    (tmp_path / "main.c").write_text(
        "int shop(int, char **);\nint main(int c, char **v) { return shop(c, v) + 1; }\n"
    )
    flags = (
        "-g",
        "-O2",
        "-DGLOG",
        "-Dmain=shop_main",
        "-shared",
        "-fPIC",
        "-fno-semantic-interposition",
    )
    run(
        "g++",
        *flags,
        logs.SHOP,
        "-lglog",
        "-Wl,--defsym,shop=_Z9shop_mainiPPc",
        "-o",
        "libshop.so",
        cwd=tmp_path,
    )
    run("gcc", "-g", "main.c", "-L.", "-lshop", "-Wl,-rpath,$ORIGIN", "-o", "app", cwd=tmp_path)
    output = symbolize(log_of(tmp_path / "app", "check"), "--exe", tmp_path / "app").stdout
    assert marks(output) == ["check", *CALLERS], output
    assert "main.c:2" in output


def test_handler_lines_need_only_a_server(built, tmp_path):
    program = shutil.copy(stripped(built("unoptimised")), tmp_path)
    log = handler_log(program)
    os.unlink(program)
    alone = symbolize(log, "--fail-on", "incomplete", status=3)
    assert marks(alone.stdout) == []
    assert alone.stderr.count("No symbols for shop (build ID ") == 1
    with debuginfod(built("unoptimised").parent) as url:
        done = symbolize(log, "--fail-on", "incomplete", env={"DEBUGINFOD_URLS": url})
    assert marks(done.stdout) == ["read", "price", *CALLERS]


def kernel_lines(program, style):
    """The kernel's log is not for tests to read, so its lines are made from the handler's."""
    pc, offset = re.search(r"#0 pc 0x(\w+) \S+\+0x(\w+)", handler_log(program)).groups()
    pc, offset = int(pc, 16), int(offset, 16)
    load = re.search(r"LOAD +(\w+) \w+ \w+ (\w+) \w+ R E", run("readelf", "-lW", program).stdout)
    start, size = int(load[1], 16), -int(load[2], 16) // 4096 * -4096
    place = f"{pc - offset + start:x}+{size:x}"
    code = [f"{byte:02x}" for byte in program.read_bytes()[offset - 42 : offset + 22]]
    code[42] = f"<{code[42]}>"
    return (
        f"[ 41.25] shop[7]: segfault at 8 ip {pc:016x} sp 00007ffdbfd66030 error 4 in "
        f"shop[{f'{offset:x},' if style == 'new' else ''}{place}] likely on CPU 0\n"
        f"[ 41.26] Code: {' '.join(code)}\n"
    )


@pytest.mark.parametrize("style", ["old", "new"])
def test_kernel(built, style):
    program = built("unoptimised")
    log = kernel_lines(program, style)
    assert marks(symbolize(log, "--exe", program).stdout) == ["read", "price"]
    assert marks(symbolize(log, "--symbols", program.parent).stdout) == ["read", "price"]
    assert marks(symbolize(log.splitlines()[0], "--exe", program).stdout) == ["read", "price"]
    wrong = symbolize(log, "--exe", built("plain"))
    assert (wrong.stdout, "does not fit" in wrong.stderr) == (log, True)


def test_another_build_is_refused(built):
    for log, wrong in (
        (log_of(built("glog"), "null"), built("glog-0.7")),
        (log_of(stripped(built("glog")), "null"), built("plain")),
        (log_of(stripped(built("glog-0.7")), "check"), built("glog")),
        (log_of(built("plain"), "backtrace"), built("unoptimised")),
        (handler_log(stripped(built("plain"))), built("unoptimised")),
    ):
        done = symbolize(log, "--exe", wrong)
        assert marks(done.stdout) == []
        assert "not fit" in done.stderr


def test_build_with_one_more_function_is_refused(built, tmp_path):
    """Its small functions move into each other's places."""
    more = "OUT_OF_LINE int extra() { return sink * sink + 3; }\nOUT_OF_LINE int total"
    (tmp_path / "next.cc").write_text(logs.SHOP.read_text().replace("OUT_OF_LINE int total", more))
    run("g++", "-s", "-O2", "-DGLOG", "next.cc", "-lglog", "-o", "next", cwd=tmp_path)
    log = log_of(tmp_path / "next", "null") + log_of(tmp_path / "next", "check")
    assert symbolize(log, "--exe", built("glog")).stdout == log


def test_rebuilt_file_at_the_logged_path_is_refused(built, tmp_path):
    program = shutil.copy(built("plain"), tmp_path)
    log = log_of(program, "backtrace")
    shutil.copy(built("unoptimised"), tmp_path)
    done = symbolize(log)
    assert (marks(done.stdout), "does not fit" in done.stderr) == ([], True)


def test_one_bare_address_gives_no_load_address(built):
    log = log_of(stripped(built("abseil")), "null")
    done = symbolize(log, "--exe", built("abseil"))
    assert (done.stdout, "cannot be determined" in done.stderr) == (log, True)
    assert "--exe" in symbolize(log).stderr


def test_random_addresses_get_no_names(built):
    chance = random.Random(3)
    log = ""
    for _ in range(300):
        base = 0x55550000_0000 + chance.randrange(1 << 20) * 4096
        frames = (base + chance.randrange(8192) for _ in range(6))
        log += "*** Check failure stack trace: ***\n"
        log += "".join(f"    @ {frame:#18x}  (unknown)\n" for frame in frames)
    assert symbolize(log, "--exe", built("glog")).stdout == log


def test_prefixes_colours_and_line_endings_make_no_difference(samples):
    for log, program, source in samples:
        expected = marks(symbolize(log, "--exe", program).stdout, source)
        assert expected
        dressed = "\ufeff" + "".join(
            logs.dress(log, prefix, ending)
            for prefix in logs.PREFIXES
            for ending in ("\n", "\r\n", "\x1b[0m\r\r\n\r\n")
        )
        output = symbolize(dressed.encode(), "--exe", program).stdout
        assert marks(output.decode(), source) == expected * 3 * len(logs.PREFIXES)
        assert logs.without_answers(output) == dressed.encode()
        assert symbolize(output, "--exe", program).stdout == output


def test_dockers_json_stays_json(samples):
    for log, program, source in samples:
        records = ({"log": line, "stream": "stderr"} for line in log.splitlines(keepends=True))
        text = "".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records)
        output = symbolize(text.replace("<", "\\u003c"), "--exe", program).stdout
        unpacked = "".join(json.loads(line)["log"] for line in output.splitlines())
        assert unpacked == symbolize(log, "--exe", program).stdout, source


def test_two_processes_in_one_log(built):
    program = built("glog")
    first, second = (log_of(stripped(program), "null").splitlines() for _ in range(2))
    log = "".join(f"a-1 | {a}\nother text\nb-1 | {b}\n" for a, b in zip(first, second))
    output = symbolize(log, "--exe", program).stdout
    assert marks(output)[-6:] == [mark for mark in CALLERS for _ in range(2)]


def test_other_bytes_pass_through_wherever_a_trace_falls(built, tmp_path):
    chance = random.Random(5)
    program = built("glog")
    trace = log_of(stripped(program), "null").encode()
    pieces = []
    for _ in range(60):
        size = chance.choice([0, 10, 5000, 40_000, 300_000])
        noise = chance.getrandbits(8 * size + 8).to_bytes(size + 1, "little")
        pieces += [noise.replace(b"\n", b"" if chance.random() < 0.3 else b"\n"), b"\n", trace]
    log = b"start\n" + b"".join(pieces) + b"no final newline\r"
    (tmp_path / "app.log.gz").write_bytes(gzip.compress(log, 1))
    answered = symbolize(trace, "--exe", program).stdout
    assert answered != trace
    assert symbolize(log, "--exe", program).stdout == log.replace(trace, answered)
    gdbext("symbolize", "app.log.gz", "--exe", program, "-o", "out", cwd=tmp_path)
    assert (tmp_path / "out").read_bytes() == log.replace(trace, answered)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="others have one search")
@pytest.mark.parametrize("processor", ["Nehalem", "Haswell"])
def test_each_processors_search_finds_the_traces(samples, processor):
    log = "".join("x" * 1000 + "\n" * 3 + "text\n" * 40 + log for log, _, _ in samples)
    options = [word for _, program, _ in samples for word in ("--exe", program)]
    emulated = ("qemu-x86_64", "-cpu", processor, shutil.which("gdbext"), "symbolize")
    output = run(*emulated, *options, input=log, cwd="/").stdout
    assert output == symbolize(log, *options).stdout != log


def test_damaged_lines_pass_through(samples):
    chance = random.Random(7)
    for log, program, _ in samples:
        damaged = bytearray(log.encode() * 60)
        for _ in range(len(damaged) // 60):
            damaged[chance.randrange(len(damaged))] = chance.choice(b"0f9x+()[]#@: \n\0\x1b\\")
        output = symbolize(bytes(damaged), "--exe", program).stdout
        assert logs.without_answers(output) == damaged


def test_live_input_is_not_held_back(built):
    program = built("abseil")
    command = ["gdbext", "symbolize", "--exe", program]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            os.write(process.stdin.fileno(), b"prompt> ")
            assert process.stdout.read(8) == b"prompt> "
            os.write(process.stdin.fileno(), b"\n" + log_of(program, "null").encode())
            assert any(b"(inlined by)" in line for line in process.stdout)
        finally:
            process.kill()


@pytest.mark.parametrize("cut", [1, 2])
def test_a_list_of_addresses_may_arrive_cut_anywhere(built, cut):
    program = built("abseil")
    line = b"0x%s\n" % re.search(r"0*(\w+) T main", run("nm", program).stdout)[1].encode()
    command = ["gdbext", "symbolize", "--exe", program]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        os.write(process.stdin.fileno(), line + line[:cut])
        assert b" => " in process.stdout.readline()
        assert line[:-1] + b" => " in process.communicate(line[cut:])[0]


def test_control_characters_in_names_stay_text(tmp_path):
    (tmp_path / "a\x1b[2J.c").write_text("int main(void) { return 0; }\n")
    run("gcc", "-g", "a\x1b[2J.c", "-o", "app", cwd=tmp_path)
    main = re.search(r"(\w+) T main", run("nm", tmp_path / "app").stdout)[1]
    assert "a\\x1b[2J.c:1\n" in gdbext("symbolize", "--exe", tmp_path / "app", main).stdout


def test_mistakes_get_one_message(tmp_path):
    (tmp_path / "app.log").write_text("text\n")
    for arguments, status, words in (
        (["app.log", "-o", "app.log"], 2, "would be lost"),
        (["missing.log"], 1, "No such file or directory; name a log"),
        (["/bin/sh"], 1, "not a log"),
        (["app.log", "-o", "no/where"], 1, "name another with -o"),
        (["app.log", "--exe", "app.log"], 1, "not an ELF file"),
        (["0x1234"], 2, "--exe FILE or a --build-id"),
        (["--build-id", "abc", "0x1"], 2, "even number of hex digits"),
        (["--build-id", "abcd", "0x1"], 1, "No symbols"),
        (["app.log", "app.log"], 2, "one log"),
        (["app.log", "-o", "/dev/full"], 1, "No space"),
    ):
        message = gdbext("symbolize", *arguments, status=status, cwd=tmp_path).stderr
        assert words in message
        assert message.count("\n") == 1
    with open(tmp_path / "app.log") as log:
        gdbext("symbolize", "-o", tmp_path / "app.log", stdin=log, status=2)
    assert (tmp_path / "app.log").read_text() == "text\n"
    assert symbolize("").stdout == ""
    assert b"UTF-16" in symbolize("text".encode("utf-16")).stderr
