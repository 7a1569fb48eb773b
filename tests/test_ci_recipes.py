"""The recipes of docs/ci.md, checked by their own tools and run as they are written."""

import re
import shutil
import sys

import junitparser
import pytest
import yaml

from support.shop import build_shop, leave_cores
from support.tools import ROOT, conda_prefix, gdbext, run

PROJECT = """\
cmake_minimum_required(VERSION 3.20)
project(shop C)
enable_testing()
add_executable(shop src/shop.c src/cart/cart.c)
target_compile_options(shop PRIVATE -g -UNDEBUG)
# These tests pass, although the program that they start crashes.
add_test(NAME total COMMAND sh -c "./shop total; true")
add_test(NAME add COMMAND sh -c "./shop add; true")
"""


def recipe(heading):
    section = (ROOT / "docs" / "ci.md").read_text().partition(f"\n## {heading}\n")[2]
    return re.search(r"(?s)```\w+\n(.*?)```", section)[1]


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """The shop's sources, in which cart_total's bug is known and cart_add's is not."""
    monkeypatch.setenv("GDBEXT_REPORT_TIMEOUT", "0")
    program = build_shop(tmp_path / "first")
    folder = tmp_path / "repository"
    shutil.copytree(tmp_path / "first" / "src", folder / "src")
    shutil.copy(program, folder)
    cores = leave_cores(program, tmp_path / "old", ["total"])
    gdbext("triage", cores, "--known", folder / "known-crashes.txt", "--update-known")
    (folder / ".github").mkdir()
    for place in (folder, folder / ".github"):
        (place / "CODEOWNERS").write_text("/src/cart/ @shop/cart\n")
    (folder / "CMakeLists.txt").write_text(PROJECT)
    monkeypatch.chdir(folder)
    return folder


def test_github_actions(repository, tmp_path):
    text = recipe("GitHub Actions")
    tools = conda_prefix("actionlint", "actionlint", "shellcheck") / "bin"
    run(tools / "actionlint", "-shellcheck", tools / "shellcheck", "-", input=text)

    jobs = yaml.safe_load(text)["jobs"]
    steps = {step.get("name"): step.get("run") for job in jobs.values() for step in job["steps"]}
    for shard, bugs in (("1", ["total"]), ("2", ["add", "total"]), ("3", [])):
        leave_cores(repository / "shop", tmp_path / shard / "cores", bugs)
        script = steps["Read the dumps"].replace("${{ matrix.shard }}", shard)
        run("bash", "-ec", script, env={"RUNNER_TEMP": tmp_path / shard})
    env = {"GITHUB_STEP_SUMMARY": tmp_path / "summary"}
    assert "@shop/cart" in run("bash", "-ec", steps["Triage"], env=env, status=4).stdout
    assert "3 dumps, 2 bugs: 1 new, 1 known." in (tmp_path / "summary").read_text()
    (repository / "shard-3.json").unlink()
    run("bash", "-ec", steps["Triage"], env=env, status=1)


def test_gitlab_ci(repository):
    (repository / "ci.yml").write_text(recipe("GitLab CI"))
    run("check-jsonschema", "--builtin-schema", "vendor.gitlab-ci", "ci.yml")
    jobs = yaml.safe_load(recipe("GitLab CI"))
    for node in (1, 2):
        script = "\n".join(["rm -rf cores", *jobs["test"]["script"], *jobs["test"]["after_script"]])
        run("bash", "-ec", script, env={"CI_NODE_INDEX": node, "CI_NODE_TOTAL": 2})
    run("bash", "-ec", "\n".join(jobs["triage"]["script"]), status=4)
    (suite,) = junitparser.JUnitXml.fromfile(jobs["triage"]["artifacts"]["reports"]["junit"])
    assert (suite.failures, suite.skipped, suite.errors) == (1, 1, 0)


def test_ctest(repository):
    (repository / "CMakeLists.txt").write_text(PROJECT + recipe("CTest"))
    run("sh", "-ec", "cmake -B build; cmake --build build")
    everything = run("ctest", "--test-dir", "build", "--output-on-failure", status=8).stdout
    assert "2 dumps, 2 bugs: 1 new, 1 known." in everything
    known_only = run("ctest", "--test-dir", "build", "-V", "-R", "total").stdout
    assert "1 dump, 1 bug: 0 new, 1 known." in known_only


@pytest.mark.parametrize(
    ("bug", "options", "status", "answer"),
    [("total", (), 0, "0 new, 1 known"), ("add", ("-n", "1"), 1, "1 new, 0 known")],
)
def test_pytest(repository, bug, options, status, answer):
    (repository / "conftest.py").write_text(recipe("pytest"))
    (repository / "test_shop.py").write_text(f"import os\ndef test(): os.system('./shop {bug}')\n")
    assert answer in run(sys.executable, "-m", "pytest", *options, status=status).stdout
