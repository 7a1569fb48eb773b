"""The engine's tests, and the static executable's main jobs, on other hosts than this one."""

import json
import os
import shutil

import pytest
from test_engine import (  # noqa: F401
    test_containers,
    test_damaged_cores_are_clean,
    test_every_case_is_clean,
    test_slimming_is_clean,
)

from support.corpus import NAMES
from support.hosts import HOSTS, build_for
from support.tools import gdbext, run, shell

if len(HOSTS) > 1:
    from test_engine import (  # noqa: F401
        test_instruction_lengths_agree_with_objdump,
        test_random_access_to_a_stream,
    )


@pytest.fixture(scope="module", params=HOSTS)
def host(request, tmp_path_factory):
    return build_for(request.param, tmp_path_factory.mktemp(request.param))


@pytest.fixture
def c_test(host):
    return host.c_test


@pytest.fixture
def alone(host, corpus, tmp_path):
    """Runs the executable where there is nothing but a crash and its symbols."""
    case = corpus("binary-deleted")
    shutil.copy(host.executable, tmp_path)
    shutil.copy(case.zst, tmp_path)
    shutil.copytree(case.folder / "symbols", tmp_path / "symbols")
    *emulator, program = host.command("/gdbext")
    for each in emulator:  # and its libraries, which are of no use to another processor
        shutil.copy(shutil.which(each), tmp_path)
        shell(f"ldd {each} | grep -o '/[^ ]*' | xargs cp --parents -t .", tmp_path)
    root = ("unshare", "--map-root-user", f"--root={tmp_path}", *(f"/{each}" for each in emulator))

    def command(*arguments, variables=(), **options):
        return run("env", "-i", *variables, *root, program, *arguments, **options)

    return command


def test_reports_are_the_same(host, corpus):
    for name in NAMES[:: 1 if len(HOSTS) > 1 else 6]:
        case = corpus(name)
        arguments = ("report", "--format", "json", case.zst, *case.symbols)
        there = run(*host.command(host.executable), *arguments, env={"XDG_CACHE_HOME": host.folder})
        assert json.loads(there.stdout) == json.loads(gdbext(*arguments).stdout), name


def test_the_main_jobs_need_no_other_file(alone, corpus, tmp_path):
    text = alone("report", "core.zst", "--symbols", "symbols").stdout
    assert "t_touch" in text
    assert "table[...] is null" in text
    module = corpus("binary-deleted").report()["modules"][0]
    assert module["build_id"] in alone("modules", "core.zst").stdout
    frame = corpus("binary-deleted").report()["threads"][0]["frames"][0]
    by_id = ("--build-id", module["build_id"], "--symbols", "symbols", frame["offset"])
    assert frame["function"] in alone("symbolize", *by_id).stdout
    alone("slim", "core.zst", "-o", "slim.zst", "--symbols", "symbols")
    shell("tar czf all.tgz slim.zst symbols", tmp_path)
    assert "t_touch" in alone("report", "all.tgz").stdout


def test_it_says_what_to_install_for_the_rest(alone):
    advice = "install gdbext's wheel or Debian package"
    assert advice in alone("triage", ".", status=1).stderr
    assert advice in alone("report", "--full", "core.zst", status=1).stderr
    assert advice in alone("--help").stdout
    assert "--symbols DIR" in alone("report", "--help").stdout
    servers = [f"DEBUGINFOD_URLS=file://{os.devnull}"]
    done = alone("report", "core.zst", "--fail-on", "incomplete", variables=servers, status=3)
    assert advice in " ".join(done.stdout.split())
