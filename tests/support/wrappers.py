"""The records that log shippers put lines in: for each, a way in and a way out again."""

import json
import re

TIME = "2027-01-02T10:00:00.000000001Z"
SYSLOG = "Jan  2 10:00:00 web1 shop[41]: "
LOGFMT = f'time="{TIME}" level=error msg='


def _lines(records, **options):
    return "".join(json.dumps(record, **options) + "\n" for record in records)


def _compact(records):
    return _lines(records, separators=(",", ":"))


def _field(*path, end="\n"):
    def read(text):
        values = [json.loads(line[line.index("{") :]) for line in text.splitlines()]
        for key in path:
            values = [value[key] for value in values]
        return "".join((bytes(v).decode() if isinstance(v, list) else v) + end for v in values)

    return read


def _journal(message):
    fields = {"_CMDLINE": "gdb --args ./shop now", "_PID": "41", "MESSAGE": message}
    return {"__CURSOR": "s=" + "f" * 900, **fields, "COREDUMP_ENVIRON": "A=1\nB=2\n"}


def _docker(log):
    records = ({"log": line, "stream": "stderr", "time": TIME} for line in log.splitlines(True))
    return _compact(records).replace("<", "\\u003c")


def _cri(log):
    """Each line comes in three pieces, with other output among them."""
    pieces = []
    for line in log.splitlines():
        other = ["stdout F all is well"] if " @ " in line else []
        pieces += [f"stderr P {line[:9]}", *other, f"stderr P {line[9:-4]}"]
        pieces.append(f"stderr F {line[max(9, len(line) - 4) :]}")
    return "".join(f"{TIME} {piece}\n" for piece in pieces)


def _from_cri(text):
    pieces = re.findall(r"^\S+ stderr ([PF]) (.*)", text, re.M)
    return "".join(piece + "\n" * (tag == "F") for tag, piece in pieces)


def _syslog(log):
    return SYSLOG + re.sub("[\t\n\x1b]", lambda c: f"#{ord(c[0]):03o}", log.rstrip("\n")) + "\n"


def _from_syslog(text):
    return re.sub("#(011|012|033)", lambda code: chr(int(code[1], 8)), text[len(SYSLOG) :])


def _array(**options):
    def write(log):
        records = ({"textPayload": line, "labels": {"a": "}"}} for line in log.splitlines())
        return json.dumps(list(records), **options) + "\n"

    return write, lambda text: "".join(each["textPayload"] + "\n" for each in json.loads(text))


def _with_stack(log):
    return _lines([{"level": "error", "msg": "it fell over", "error": {"stack": log}}])


WRAPPERS = {
    "docker": (_docker, _field("log", end="")),
    "journal": (lambda log: _compact(map(_journal, log.splitlines())), _field("MESSAGE")),
    "journal-bytes": (
        lambda log: _compact(_journal(list(line.encode())) for line in log.splitlines()),
        _field("MESSAGE"),
    ),
    "any-keys": (
        lambda log: _lines(
            {"at": "2027-01-02 10:00:00.000000001 UTC", "n": [1], "k8s": {"wrote": line}, "z": "a"}
            for line in log.splitlines()
        ),
        _field("k8s", "wrote"),
    ),
    "one-string": (_with_stack, _field("error", "stack", end="")),
    "json-in-docker": (
        lambda log: _docker(_with_stack(log)),
        lambda text: _field("error", "stack", end="")(_field("log", end="")(text)),
    ),
    "json-in-cri": (
        lambda log: f"{TIME} stderr F {_with_stack(log)}",
        _field("error", "stack", end=""),
    ),
    "array": _array(),
    "indented-array": _array(indent=2),
    "cri": (_cri, _from_cri),
    "rsyslog": (_syslog, _from_syslog),
    "logfmt": (
        lambda log: "".join(f"{LOGFMT}{json.dumps(line)}\n" for line in log.splitlines()),
        lambda text: "".join(json.loads(line[len(LOGFMT) :]) + "\n" for line in text.splitlines()),
    ),
}


def wrap(log, name):
    return WRAPPERS[name][0](log)


def unwrap(text, name):
    return WRAPPERS[name][1](text)
