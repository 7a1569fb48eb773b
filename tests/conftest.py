"""Tests run against the installed package, each with its own caches and no symbol server."""

import os
import sys

import pytest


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
