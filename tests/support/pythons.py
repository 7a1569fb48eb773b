"""Real interpreters of every supported kind, and their crashes."""

import json
from pathlib import Path

from support.cores import crash
from support.tools import PROGRAMS, conda_prefix

SCRIPTS = PROGRAMS / "python"
DEBIAN = "debian"
CONDA_MINORS = ("3.8", "3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.15")
BUILDS = (DEBIAN, *CONDA_MINORS, "3.13t", "3.14t")


def interpreter(build):
    if build == DEBIAN:
        return Path("/usr/bin/python3")
    package = "python-freethreading" if build.endswith("t") else "python"
    return conda_prefix(f"python{build}", f"{package}={build.rstrip('t')}") / "bin" / "python"


def command(build, script, *arguments):
    return (interpreter(build), "-B", "-X", "utf8", SCRIPTS / script, *arguments)


def crash_script(folder, build, script, *arguments, **options):
    return crash(folder, *command(build, script, *arguments), **options)


def truth_of(core):
    return json.loads(core.with_name("truth.json").read_text())


def as_truth(report):
    """The threads of a JSON report, in the form that tests/programs/python/truth.py saves."""
    return {
        str(thread["tid"]): [
            thread["python"]["name"],
            [
                [f["function"].rpartition(".")[2], f["file"], f["line"], f["interpreter"]]
                for f in thread["python"]["frames"]
            ],
        ]
        for thread in report["threads"]
        if "python" in thread
    }
