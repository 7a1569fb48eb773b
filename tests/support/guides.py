"""Follows a guide of the manual as a reader would, and compares the output with what it shows."""

import re

from support.markdown import FENCE
from support.servers import free_port
from support.tools import ROOT

GUIDES = sorted(ROOT.glob("docs/guides/*.md"))
SEPARATOR = "-- status of the guide's command:"
# A guide's `sleep` gives its background job time to settle. This waits for that, however busy the
# machine is.
PROLOGUE = r"""
exec 2>&1
ulimit -c 0
trap 'for job in $(jobs -p); do kill $job; done; wait' EXIT
sleep() {
    local calm=0
    while [ $calm -lt 3 ]; do
        command sleep 0.1
        if grep -q '^State:.[RD]' /proc/$!/task/*/status; then calm=0; else calm=$((calm + 1)); fi
    done
}
"""
# What differs between runs, or with libc's debug symbols: paths, ids, pids and frame numbers.
VARYING = {
    r"/tmp/demo/": r"\S+/",
    r"\b[0-9a-f]{32,40}\b": r"[0-9a-f]+",
    r"\b\d{5,}\b": r"\d+",
    r"#\d+": r"#\d+",
    r"\b\d+(?= frames)": r"\d+",
    r" +": " +",
}


def assert_shows(shown, output):
    """A line of `...` stands for any number of lines."""
    pieces = "|".join(f"({each})" for each in VARYING) + "|."

    def as_pattern(found):
        return [*VARYING.values()][found.lastindex - 1] if found.lastindex else re.escape(found[0])

    pattern = "".join(
        r"(.*\n)*" if line.strip() == "..." else re.sub(pieces, as_pattern, line) + "\n"
        for line in shown.splitlines()
    )
    assert re.fullmatch(pattern, output), f"The manual shows:\n{shown}\nThe output is:\n{output}"


def packages_of(guide):
    return re.search(r"^sudo apt-get install (.*)", guide.read_text(), re.MULTILINE)[1].split()


def follow(guide, run_in_bash):
    """`run_in_bash(script)` runs in a copy of docs/demo, and returns the output."""
    port = free_port()
    text = guide.read_text().replace(":8420", f":{port}")
    text = text.replace("collector serve", f"collector serve --port {port}")
    session = "".join(block for language, block in FENCE.findall(text) if language == "console")
    assert set(re.findall(r"https?://([\w.]*)", session)) <= {"127.0.0.1"}
    _, *typed = re.split(r"^\$ (.*)\n", session, flags=re.MULTILINE)
    commands, shown = typed[::2], typed[1::2]
    mark = f'status=$?; echo "{SEPARATOR} $status"; (exit $status)'
    output = run_in_bash(PROLOGUE + "".join(f"{command}\n{mark}\n" for command in commands))
    results = re.findall(rf"(.*?){SEPARATOR} (\d+)\n", output, re.DOTALL)
    assert len(results) == len(commands), output
    for command, following, expected, (printed, status) in zip(
        commands, [*commands[1:], ""], shown, results
    ):
        crashed = command.startswith("gdbext run") and int(status) > 128
        assert status == "0" or crashed or following == "echo $?", (command, status, printed)
        if expected:
            # Bash reports a killed job at a moment of its own choice.
            assert_shows(expected, re.sub(r"(?m)^bash: line \d+: +\d+ Terminated.*\n", "", printed))
