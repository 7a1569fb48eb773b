"""Expected output in tests/snapshots, and the masking of what differs from run to run."""

import difflib
import itertools
import json
import os
import re

from support.tools import ROOT

SNAPSHOTS = ROOT / "tests" / "snapshots"
SYSTEM_MODULE = r"(?:libc\.so|libm\.so|libstdc\+\+|libgcc_s|ld-linux|ld-musl|\[vdso)"
# A module in JSON, on one line or on several.
MODULE = re.compile(r'(?ms)^    \{(?:"name": [^\n]*\}|\n      "name": .*?^    \})')
PROCESS_ID = (
    r'(pid |[Tt]hread |process |waits for |which |holds; |"(?:pid|tid|thread|sender|owner)": |^ +)'
    r"(\d+)"
)


def check_snapshot(name, text):
    file = SNAPSHOTS / name
    if os.environ.get("TEST_REWRITE_SNAPSHOTS"):
        file.write_bytes(text.encode())
    difference = changed_lines(file.read_bytes().decode(), text, context=2)
    assert not difference, f"{name} differs (TEST_REWRITE_SNAPSHOTS=1 accepts this):\n{difference}"


def changed_lines(before, after, context=0):
    """A unified diff without its heading. It is empty only if the texts are equal."""
    lines = difflib.unified_diff(before.split("\n"), after.split("\n"), n=context, lineterm="")
    return "".join(f"{line}\n" for line in list(lines)[2:])


def _collapse(lines, stand_in):
    """Replace each run of lines that have the same stand_in(line) by it; None keeps a line."""
    for replacement, run in itertools.groupby(lines, stand_in):
        yield from [replacement] if replacement else run


def _module_stand_in(text):
    module = json.loads(text)
    is_installed = re.match(SYSTEM_MODULE, module["name"]) and module["symbols"] != "none"
    return f"    <{module['name']}>" if is_installed else text


class Masks:
    """Turns a corpus case's output into what is the same on every run and Debian 12 machine.

    `<...>` stands for lines that are left out, and `?` for a value.
    """

    def __init__(self, case, report):
        self.case, self.report = case, report
        self.is_rust = case.spec["build"][0].startswith("rustc")
        # Unless the program was at rest, its other threads are anywhere when one of them crashes.
        self.has_racing_threads = "when_asleep" not in case.spec and len(report["threads"]) > 1
        # An overflow may strike at any function of its recursion, on entry or at a call.
        first_link = case.truth["chain"][0] if case.truth["chain"] else None
        self.recursion = first_link if isinstance(first_link, list) else []

    def _values(self, text):
        report = self.report
        tids = [report["process"]["pid"], *(thread["tid"] for thread in report["threads"])]
        names = {str(report["crash"].get("sender")): "SENDER"}
        for index, tid in enumerate(dict.fromkeys(tids)):
            names[str(tid)] = f"TID{index}" if index else "PID"
        text = re.sub(
            rf"(?m){PROCESS_ID}\b(?!  )",
            lambda found: found[1] + names.get(found[2], found[2]),
            text,
        )
        text = text.replace(str(self.case.folder), "DIR")
        text = re.sub(r"\b0x[0-9a-f]{4,}\b", "0x?", text)
        text = re.sub(r"\d+ of \d+ bytes", "? of ? bytes", text)
        text = re.sub(r"\b[0-9a-f]{40}\b|(?<=\.build-id/)\w\w/\w+", "?", text)
        # `exact` is made of build IDs and offsets, and so is `id` in code without symbols.
        fingerprint = report["fingerprint"]
        if "+0x" in fingerprint["title"]:
            text = text.replace(fingerprint["id"], "?")
        text = re.sub(r'("build": "|"compiler": "|"column": )\w+', r"\1?", text)
        # Where gdb writes the cores, it runs ./app by its full path and saves the program's code,
        # from which a lost program's first caller is found by scan.
        text = text.replace('"loader_path": "./', '"loader_path": "DIR/')
        if "app" in self.case.truth.get("unnamed", ()):
            text = re.sub(r'(found by |"trust": ")(frame.pointer|scan)', r"\1?", text, count=1)
        return text.replace(fingerprint["exact"], "?")

    def _json_stand_in(self, line):
        if not line.startswith('        {"pc": '):
            return None
        frame = json.loads(line.rstrip(","))
        if frame["function"] in self.recursion:
            return "        <recursion>"
        if self.is_rust and not (frame["file"] or "").endswith("/main.rs"):
            return "        <Rust's runtime>"
        notable = frame.keys() & {"signal_frame", "within"}
        if re.match(SYSTEM_MODULE, frame["module"] or "") and not notable:
            return f"        <{frame['module']}: {frame['role']}>"
        return None

    def json(self, text):
        if self.has_racing_threads:
            text = re.sub(
                r"(?s)(?<=\n    },\n).*?(?=\n  \],\n)", "    <other threads>", text, count=1
            )
        # Modules are listed by address, and the kernel's choice of those varies.
        modules = iter(sorted(map(_module_stand_in, MODULE.findall(text))))
        text = MODULE.sub(lambda _: next(modules), text)
        text = "\n".join(_collapse(text.split("\n"), self._json_stand_in))
        # Only libc6-dbg names the code to which a signal handler returns.
        text = re.sub(r'"function": .*"inlined"(?=.*"signal_frame")', '<name>, "inlined"', text)
        return self._values(text)

    def _text_stand_in(self, line):
        # The top frames are folded only if there are three, and libc6-dbg adds inlined ones.
        if re.match(r" +\d+ frames of .*\(--all shows them\)", line):
            return "  <system frames>"
        if self.recursion and re.match(rf"  #\d+ +({'|'.join(self.recursion)}) | +the last ", line):
            return "  <recursion>"
        if not line.startswith("  #") or re.search("<signal handler| within ", line):
            return None
        if re.search(f" {SYSTEM_MODULE}", line) or (self.is_rust and " main.rs:" not in line):
            return "  <system frames>"
        return None

    def text(self, text):
        blocks = text.split("\n\n")
        if self.has_racing_threads:
            others = [block for block in blocks if re.match(r"Thread \d+\b|\d+ threads", block)][1:]
            blocks = _collapse(blocks, lambda block: "<other threads>" * (block in others))
        if self.recursion:
            blocks = [re.sub(r"(?s)\A  \S+:\d+\n.*[^\n]", "  <source>", block) for block in blocks]
        lines = _collapse("\n\n".join(blocks).split("\n"), self._text_stand_in)
        return self._values("\n".join(map(_without_alignment, lines)))


def _without_alignment(line):
    """A frame's number and the widths of its columns depend on the system's frames."""
    row = re.match(r"  #\d+ +(<signal handler called>|.*)", line)
    return "  #? " + re.sub(" {3,}", "   ", row[1]) if row else line
