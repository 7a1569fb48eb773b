"""Tests run against the installed package, each with its own caches and no symbol server."""

import os
import sys

import pytest

pytest.register_assert_rewrite("support")

from support.corpus import Case  # noqa: E402
from support.tools import conda_prefix  # noqa: E402


def pytest_configure():
    for name in list(os.environ):
        if name.startswith(("DEBUGINFOD_", "GDBEXT_")):
            del os.environ[name]
    os.environ["PATH"] = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]


@pytest.fixture(autouse=True)
def private_caches(tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("XDG_CACHE_HOME", str(home / "cache"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / "config"))
    monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", str(home / "downloads"))


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """corpus(NAME) is that case, built once for all tests, which must leave it as it is."""
    base = tmp_path_factory.getbasetemp()
    shared = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "corpus"
    shared.mkdir(exist_ok=True)
    return lambda name: Case(name, shared / name)


@pytest.fixture(scope="session", params=["system", "newest"])
def any_gdb(request):
    """Debian's gdb, then conda-forge's, which embeds another Python."""
    return "gdb" if request.param == "system" else str(conda_prefix("gdb", "gdb") / "bin" / "gdb")
