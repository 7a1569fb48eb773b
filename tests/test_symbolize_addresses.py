"""addr2line's job, judged by llvm-symbolizer."""

import json
import random
import re
import subprocess

import pytest

from gdbext import build_id
from support import logs, symbolizers
from support.servers import debuginfod
from support.tools import PROGRAMS, gdbext, run

TEMPLATES = PROGRAMS / "logs" / "templates.cc"


@pytest.fixture
def program(tmp_path_factory):
    return logs.build(tmp_path_factory.getbasetemp(), "own-fixed")


def address_of(program, name):
    return next(start for start, _, found in symbolizers.function_symbols(program) if found == name)


@pytest.mark.parametrize(
    "compiler", ["g++ -gdwarf-5 -gz", "g++ -gdwarf-3", "g++ -gdwarf64", "clang++ -gdwarf-5"]
)
def test_answers_are_those_of_llvm_symbolizer(compiler, tmp_path):
    flags = ("-g", "-O2", "-ffunction-sections", "-Wl,--gc-sections")
    run(*compiler.split(), *flags, TEMPLATES, "-o", tmp_path / "app")
    found = symbolizers.compare(
        tmp_path / "app", symbolizers.random_addresses(tmp_path / "app", 2000)
    )
    # llvm-symbolizer lets the discarded function, at address 0, cover the start-up code.
    for answer, theirs in found.pop(symbolizers.UNEXPLAINED, []):
        assert "discarded" in str(theirs), answer
    answers = [answer["frames"] for group in found.values() for answer, _ in group]
    assert len(answers) > 1800
    assert max(map(len, answers)) > 5
    lines = TEMPLATES.read_text().splitlines()
    own = {
        frame["line"] for frames in answers for frame in frames if frame["file"] == str(TEMPLATES)
    }
    assert own
    assert not any("discarded" in lines[line - 1] for line in own if line)


def test_addresses_as_arguments_or_as_lines(program):
    store = address_of(program, "store")
    first = gdbext("symbolize", "--exe", program, hex(store), f"{store:X}", "5").stdout
    assert re.fullmatch(r"(\w+ => store at \S+/own_handler.c:\d+\n){2}5 => \?\?\n", first)
    listed = gdbext("symbolize", "--exe", program, input=f"{store:#x}\n{store:X}\n5\n").stdout
    assert listed == first
    windows = gdbext("symbolize", "--exe", program, input=f"\ufeff {store:#x}\r\n\r\n".encode())
    assert re.search(rb"=> store at \S+\r\n\r\n$", windows.stdout)
    gdbext("symbolize", "--exe", program, "--fail-on", "incomplete", "5", status=3)
    assert gdbext("symbolize", "--exe", program, input="4112\n").stdout == "4112\n"


def test_build_id_and_stripped_file_through_debuginfod(program):
    store = address_of(program, "store")
    with debuginfod(program.parent) as url:
        for arguments in (
            ("--build-id", build_id(program).upper(), hex(store - 0x400000)),
            ("--exe", logs.stripped(program), hex(store)),
        ):
            done = gdbext("symbolize", "--format=json", *arguments, env={"DEBUGINFOD_URLS": url})
            (frame,) = json.loads(done.stdout)["addresses"][0]["frames"]
            assert (frame["function"], frame["file"]) == ("store", str(logs.OWN_HANDLER))


def test_each_line_is_answered_before_the_next_is_read(program):
    command = ["gdbext", "symbolize", "--exe", program]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, bufsize=1, text=True, **pipes) as process:
        for name in ("store", "update"):
            print(hex(address_of(program, name)), file=process.stdin)
            assert f"=> {name} at " in process.stdout.readline()


def test_damaged_debug_information_does_no_harm(program, tmp_path):
    chance = random.Random(11)
    table = run("readelf", "-SW", program).stdout
    sections = re.findall(r"\.debug_(?:line|info) +PROGBITS +\w+ (\w+) (\w+)", table)
    addresses = [hex(address) for address in symbolizers.random_addresses(program, 50)]
    for attempt in range(20):
        content = bytearray(program.read_bytes())
        start, size = (int(number, 16) for number in sections[attempt % 2])
        for _ in range(8):
            content[start + chance.randrange(size)] = chance.choice([0, 1, 0x7F, 0x80, 0xFF])
        (tmp_path / "app").write_bytes(content)
        cache = {"XDG_CACHE_HOME": tmp_path / str(attempt)}
        output = gdbext("symbolize", "--exe", tmp_path / "app", *addresses, env=cache).stdout
        assert output.count(" => ") == len(addresses)
