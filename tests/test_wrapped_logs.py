"""A log inside JSON lines, partial lines or one syslog message reads like the plain log."""

import json

import pytest

from support import logs
from support.logs import log_of, stripped, symbolize
from support.tools import functions, report
from support.wrappers import WRAPPERS, unwrap, wrap


@pytest.fixture(scope="module")
def crashes(tmp_path_factory):
    root = tmp_path_factory.getbasetemp()
    glog, own, plain = (logs.build(root, each) for each in ("glog", "own", "unoptimised"))
    found = [(log_of(stripped(glog), how), glog) for how in ("null", "throw", "check")]
    with_inlined = log_of(plain, "null", env=logs.handler_environment())
    return [*found, (log_of(own), own), (with_inlined, plain)]


def essence(log, *options):
    whole = report("-", *options, input=log)
    return whole["crash"], whole["fingerprint"], functions(whole["threads"][0])


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_the_report_is_that_of_the_plain_log(crashes, wrapper):
    for log, program in crashes:
        assert essence(wrap(log, wrapper), "--exe", program) == essence(log, "--exe", program)


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_symbolize_keeps_the_records_valid(crashes, wrapper):
    for log, program in crashes[-3:]:
        output = symbolize(wrap(log, wrapper), "--exe", program).stdout
        assert unwrap(output, wrapper) == symbolize(log, "--exe", program).stdout
        assert symbolize(output, "--exe", program).stdout == output
    assert "(inlined by)" in unwrap(output, wrapper)


def test_the_journals_processes_stay_apart(crashes):
    log, program = crashes[0]
    other = log_of(stripped(program), "divide")
    records = [
        json.dumps({"MESSAGE": line, "_PID": str(pid)})
        for pair in zip(log.splitlines(), other.splitlines())
        for pid, line in enumerate(pair, 41)
    ]
    _, fingerprint, _ = essence("\n".join(records), "--exe", program)
    assert fingerprint["id"] in [essence(each, "--exe", program)[1]["id"] for each in (log, other)]


def test_systemd_coredumps_signal_comes_from_its_field():
    message = (
        "Process 41 (shop) of user 1000 dumped core.\n\nStack trace of thread 41:\n"
        "#0  0x000055d0c0a01150 price (shop + 0x1150)\n#1  0x000055d0c0a01183 main (shop + 0x1183)"
    )
    record = {"MESSAGE": message, "_PID": "50", "COREDUMP_PID": "41", "COREDUMP_SIGNAL": "8"}
    crash, _, names = essence(json.dumps(record))
    assert (crash["signal"], names) == ("SIGFPE", ["price", "main"])


def test_a_record_may_be_much_longer_than_a_line(crashes):
    log, program = crashes[0]
    record = wrap('a "quoted" line, \U0001f4a5\n' * 15_000 + log, "one-string")
    assert essence(record, "--exe", program) == essence(log, "--exe", program)


def test_dockers_pieces_of_a_long_line_are_joined(crashes):
    log, _ = crashes[0]
    name = "shop::" + "long" * 5000 + "()"
    lines = (log.replace("shop::total()", name)).splitlines(True)
    pieces = [line[at : at + 16384] for line in lines for at in range(0, len(line), 16384)]
    records = "".join(json.dumps({"log": piece, "stream": "stderr"}) + "\n" for piece in pieces)
    assert essence(records) == essence("".join(lines))


@pytest.mark.parametrize("what", ['{"error": "no stock"}', "order #0123 is lost"])
def test_a_message_that_looks_wrapped_stays_whole(crashes, what):
    log, program = crashes[1]
    before, _, after = log.partition("what():  ")
    log = before + "what():  " + what + after[after.index("\n") :]
    for text in (log, wrap(log, "docker")):
        assert essence(text, "--exe", program)[0]["message"].endswith(what)
