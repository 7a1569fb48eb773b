"""Installs the Conan hook."""

from __future__ import annotations

import json
import os
import shutil
import sys
from typing import Sequence

from gdbext.errors import Error
from gdbext.paths import INSTALLED, expanded
from gdbext.store.base import SCHEMA
from gdbext.store.locations import folder_of


def installed_files() -> tuple[str, str]:
    """Where the hook and its settings go in Conan's home."""
    home = expanded(os.environ.get("CONAN_HOME") or "~/.conan2")
    hook = os.path.join(home, "extensions", "hooks", os.path.basename(INSTALLED["conan-hook"]))
    return hook, os.path.splitext(hook)[0] + ".json"


def uninstall_hook() -> list[str]:
    """Returns the files that were there."""
    present = list(filter(os.path.exists, installed_files()))
    for path in present:
        os.unlink(path)
    return present


def install_hook(store: str | None, skip_channels: Sequence[str]) -> str:
    """Copy the hook into Conan's home and return its path. Settings not given stay as they are."""
    hook, settings_path = installed_files()
    try:
        with open(settings_path, encoding="utf-8") as file:
            settings = dict(json.load(file))
    except FileNotFoundError:
        settings = {}
    except (ValueError, TypeError):
        raise Error(f"{settings_path} is damaged; remove it, and give all settings again") from None
    # Not `-m gdbext`, which would run a package of that name in the folder that Conan builds in.
    start = "import sys; del sys.path[0]; from gdbext.shell import main; sys.exit(main())"
    settings.update(schema=SCHEMA, command=[sys.executable, "-c", start])
    if store is not None:
        folder = folder_of(store)
        settings["store"] = store if folder is None else os.path.abspath(folder)
    if skip_channels:
        settings["skip_channels"] = list(skip_channels)
    os.makedirs(os.path.dirname(hook), exist_ok=True)
    with open(settings_path, "w", encoding="utf-8") as file:
        json.dump(settings, file, indent=2)
    shutil.copyfile(INSTALLED["conan-hook"], hook)
    return hook
