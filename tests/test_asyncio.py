"""asyncio's tasks, checked against what asyncio says of them in the same process."""

import functools
import html
import json
import random
import re
import shutil
import struct

import jsonschema
import pytest

import gdbext as api
from support.collector import Collector
from support.cores import crash
from support.pythons import BUILDS, DEBIAN, SCRIPTS, crash_script, interpreter, truth_of
from support.tools import SCHEMA, gdbext, report, run

SECRET = b"private-text-of-a-user"
CASES = [
    *((build, "c") for build in BUILDS),
    *((build, "python") for build in ("3.8", "3.14")),
    (DEBIAN, "uvloop"),
]


@pytest.fixture(scope="module")
def core_of(tmp_path_factory):
    cores = []

    @functools.lru_cache(maxsize=None)
    def make(build, kind="c"):
        folder = tmp_path_factory.mktemp("asyncio")
        cores.append(crash_script(folder, build, "tasks.py", kind, stack_kib=1024))
        return cores[-1]

    yield make
    for core in cores:
        core.unlink()


def by_name(result):
    return {
        name: task
        for task in result["tasks"]
        for name in (task["name"], *task.get("other_names", ()))
    }


def chain(task):
    return [[f["function"].rpartition(".")[2], f["file"], f["line"]] for f in task["frames"]]


@pytest.mark.parametrize(("build", "kind"), CASES)
def test_every_task_and_frame(core_of, build, kind):
    core = core_of(build, kind)
    result = report(core)
    tasks, truth = by_name(result), truth_of(core)["tasks"]
    sleepers = [name for name in tasks if name.startswith("Task-")]
    assert [chain(tasks[name]) for name in sleepers] == [each[0] for each in truth.pop("sleepers")]
    assert tasks.keys() - sleepers == truth.keys()
    assert not truth.keys() & {"freed", "failed", "cancelled", "returned", "returned-in-python"}
    assert sum(task["count"] for task in result["tasks"]) == len(tasks)
    for name, [(frames, awaited)] in truth.items():
        task = tasks[name]
        assert chain(task) == frames, name
        assert (task["state"] == "waiting") == bool(awaited), name
        if task["count"] == 1:
            assert task.get("address") == (awaited and hex(awaited)), name
    states = {name: (task["state"], task.get("waits_on")) for name, task in tasks.items()}
    assert states["main"] == ("running", None)
    assert tasks["main"]["thread"] == result["crash"]["thread"]
    assert [name for name in tasks if tasks[name].get("crashed")] == [
        "eager" if "eager" in truth else "main"
    ]
    assert states["new"] == ("not started", None)
    assert states["woken"] == states["spinner"] == ("ready", None)
    assert states["supervisor"] == ("waiting", "task handler-0")
    assert states["spawner-1"] == ("waiting", "task")
    assert states["locked"] == states["foreign"] == ("waiting", "future")
    assert states["gatherer"][1] == "gather of handler-0, handler-1, handler-2 and 2 more"
    assert tasks["handler-0"]["other_names"] == [f"handler-{i}" for i in range(1, 12)]
    assert not [warning for warning in result["warnings"] if "asyncio tasks" in warning]


@pytest.mark.parametrize("build", ["3.8", DEBIAN, "3.14"])
def test_tasks_survive_slim_without_their_data(core_of, build, tmp_path):
    core, slim = core_of(build), tmp_path / "slim.zst"
    gdbext("slim", core, "-o", slim)
    assert report(slim)["tasks"] == report(core)["tasks"]
    assert SECRET in core.read_bytes()
    assert SECRET not in run("zstd", "-dc", slim, input=b"").stdout


def test_variables_come_on_request_for_a_task_that_is_alone(core_of, tmp_path):
    core, saved = core_of(DEBIAN), tmp_path / "saved.json"
    assert "variables" not in gdbext("report", "--format", "json", core).stdout
    gdbext("report", "--full", "--format", "json", "-o", saved, core)
    result = json.loads(saved.read_text())
    jsonschema.validate(result, SCHEMA)
    tasks = by_name(result)
    levels = [frame["variables"][0]["value"] for frame in tasks["deep"]["frames"][1:]]
    assert levels == [str(level) for level in range(41)]
    assert not any("variables" in frame for frame in tasks["handler-0"]["frames"])
    assert report(saved)["tasks"] == report(core)["tasks"]


@pytest.mark.parametrize("build", [DEBIAN, "3.15"])
def test_without_the_interpreters_file(core_of, build, tmp_path):
    program = tmp_path / "python3"
    shutil.copy(interpreter(build), program)
    run("objcopy", "--remove-section=.note.gnu.build-id", program)
    core = crash(tmp_path, program, "-B", "-X", "utf8", SCRIPTS / "tasks.py", "c")
    program.unlink()
    found, whole = by_name(report(core)), by_name(report(core_of(build)))
    assert {name: chain(task) for name, task in found.items()} == {
        name: chain(task) for name, task in whole.items()
    }


@pytest.mark.parametrize("build", ["3.9", "3.14"])
def test_damaged_pointers_lose_tasks_but_add_none(core_of, build, tmp_path):
    """A slim core is little else than what a report reads, so most of the damage counts."""
    slim, damaged = tmp_path / "slim.zst", tmp_path / "damaged"
    gdbext("slim", core_of(build), "-o", slim)
    content = run("zstd", "-dc", slim, input=b"").stdout
    whole = report(slim)["tasks"]
    notes, size = struct.unpack_from("<8xQ16xQ", content, 64)  # the first program header
    heaps = {struct.pack("<Q", int(task["address"], 16))[3:] for task in whole if "address" in task}
    pattern = re.compile(b"|".join(map(re.escape, sorted(heaps))))
    pointers = [found.start() - 3 for found in pattern.finditer(content, notes + size + 3)]
    chance, counts = random.Random(1), set()
    with api.Session() as session:
        for _ in range(40):
            copy = bytearray(content)
            for at in chance.sample(pointers, len(pointers) // 100):
                other = content[chance.choice(pointers) :][:8]
                copy[at : at + 8] = chance.choice([bytes(8), b"\xf8" + b"\xff" * 7, other])
            damaged.write_bytes(copy)
            counts.add(sum(task.count for task in session.report(damaged).tasks))
    assert len(counts) > 1
    assert max(counts) <= sum(task["count"] for task in whole)


def test_many_tasks_are_few_entries_and_a_small_slim_core(tmp_path):
    core, slim = crash_script(tmp_path, DEBIAN, "many_tasks.py", "10000"), tmp_path / "slim.zst"
    tasks = report(core)["tasks"]
    assert [(task["count"], task.get("waits_on")) for task in tasks] == [
        (1, None),
        (5000, "future"),
        (5000, "task"),
    ]
    gdbext("slim", core, "-o", slim)
    core.unlink()
    assert report(slim)["tasks"] == tasks
    content = run("zstd", "-dc", slim, input=b"").stdout
    assert struct.unpack_from("<H", content, 56)[0] < 35_000  # program headers
    assert SECRET not in content


@pytest.mark.parametrize("build", ["3.12", "3.14"])
def test_tasks_of_a_sub_interpreter(tmp_path, build):
    result = report(crash_script(tmp_path, build, "many_tasks.py", "4", "guest"))
    assert [task["count"] for task in result["tasks"]] == [1, 2, 2]
    assert result["tasks"][0]["frames"][-1]["function"] == "main"


def test_tasks_in_the_text_in_triage_and_in_the_collector(core_of, tmp_path):
    core = core_of(DEBIAN)
    text = gdbext("report", core).stdout
    assert re.search(r'12 tasks with the same stack "handler-0", .*: waiting for future\n', text)
    assert 'Task "supervisor"' not in text
    heading = 'Task "supervisor": waiting for task handler-0'
    assert f"{heading}\n" in gdbext("report", "--all", core).stdout
    gdbext("triage", core, "--fail-on", "none", "-o", tmp_path / "triage.html")
    pages = [(tmp_path / "triage.html").read_text()]
    with Collector(tmp_path / "data", "--jobs", 1) as collector:
        gdbext("slim", core, "-o", tmp_path / "slim.zst")
        fate = collector.upload((tmp_path / "slim.zst").read_bytes())
        pages.append(collector.get(f"/bugs/{fate['bug']}").text)
        pages.append(collector.get(f"/crashes/{fate['id']}").text)
    for page in pages:
        assert f"<summary>{heading}</summary>" in html.unescape(page)
        assert "through_async_generator</strong>" in page
