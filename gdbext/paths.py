"""Where gdbext's installed files and caches are."""

from __future__ import annotations

import os

PACKAGE = os.path.dirname(os.path.abspath(__file__))
LOADER = os.path.join(PACKAGE, "plugin", "gdbext")
FETCHER = os.path.join(PACKAGE, "lib", "gdbext-fetch")
HELP = os.path.join(PACKAGE, "help")

# Where, under a `share` folder, man and the shells look for each file of HELP.
SHARE_FOLDERS = {
    "gdbext.1": "man/man1",
    "gdbext.bash": "bash-completion/completions",
    "_gdbext": "zsh/site-functions",
    "gdbext.fish": "fish/vendor_completions.d",
}

# What `gdbext path NAME` prints.
INSTALLED = {
    "loader": LOADER,
    "handler": os.path.join(PACKAGE, "lib", "libgdbext-handler.so"),
    "help": HELP,
    "pkgconfig": os.path.join(PACKAGE, "pkgconfig"),
    "schema": os.path.join(PACKAGE, "report.schema.json"),
    "cmake": os.path.join(PACKAGE, "cmake"),
    "conan-hook": os.path.join(PACKAGE, "store", "hook_gdbext.py"),
    "systemd": os.path.join(PACKAGE, "upload", "systemd"),
    "tracer": os.path.join(PACKAGE, "lib", "libgdbext-tracer.so"),
}


def xdg_folder(variable: str, default: str) -> str:
    return os.environ.get(variable) or os.path.expanduser(default)


def cache() -> str:
    return os.path.join(xdg_folder("XDG_CACHE_HOME", "~/.cache"), "gdbext")


def address_cache() -> str:
    return os.path.join(cache(), "addresses")


def download_cache() -> str:
    """The debuginfod client's cache, which gdb and elfutils share."""
    legacy = os.path.expanduser("~/.debuginfod_client_cache")
    standard = os.path.join(xdg_folder("XDG_CACHE_HOME", "~/.cache"), "debuginfod_client")
    return os.environ.get("DEBUGINFOD_CACHE_PATH") or (
        legacy if os.path.isdir(legacy) else standard
    )
