"""Tests run against the installed package, each with its own caches and no symbol server."""

import os
import signal
import sys

import pytest

pytest.register_assert_rewrite("support")

from support.builds import Builds  # noqa: E402
from support.corpus import Case  # noqa: E402
from support.sanitized import c_program  # noqa: E402
from support.tools import conda_prefix  # noqa: E402


def pytest_configure():
    # A background job has these ignored, which the programs under test would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)
    for name in list(os.environ):
        if name.startswith(("DEBUGINFOD_", "GDBEXT_", "COLUMNS")):
            del os.environ[name]
    os.environ["PATH"] = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]


def pytest_collection_modifyitems(items):
    """The files that take longest start first, so that no worker is left alone with one."""
    slow = ("packaging", "failure_sweep", "hosts", "lasting", "python", "collector")
    items.sort(key=lambda item: not item.path.stem.startswith(tuple(f"test_{n}" for n in slow)))


@pytest.fixture(autouse=True)
def private_caches(tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("XDG_CACHE_HOME", str(home / "cache"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / "config"))
    monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", str(home / "downloads"))


@pytest.fixture
def home(tmp_path, monkeypatch):
    folder = tmp_path / "my home"
    folder.mkdir()
    monkeypatch.setenv("HOME", str(folder))
    for name in ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "ZDOTDIR", "MANPATH"):
        monkeypatch.delenv(name, raising=False)
    return folder


def shared_folder(tmp_path_factory, name):
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / name
    folder.mkdir(exist_ok=True)
    return folder


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """corpus(NAME) is that case, built once for all tests, which must leave it as it is."""
    return lambda name: Case(name, shared_folder(tmp_path_factory, "corpus") / name)


@pytest.fixture(scope="session")
def c_test(tmp_path_factory):
    """c_test(NAME) is the program of tests/c/NAME.c."""
    return lambda name: c_program(shared_folder(tmp_path_factory, "engine"), name)


@pytest.fixture(scope="session", params=["system", "oldest", "newest"])
def any_gdb(request):
    """Debian's gdb, then two of conda-forge's, which embed other Pythons."""
    package = {"oldest": "gdb=12", "newest": "gdb"}.get(request.param)
    return str(conda_prefix(package.replace("=", "-"), package) / "bin/gdb") if package else "gdb"


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    return Builds(tmp_path_factory)
