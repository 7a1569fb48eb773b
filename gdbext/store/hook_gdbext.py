"""A Conan 2 hook that publishes each package's symbols. `gdbext install --conan` sets it up.

Conan may run in another Python than gdbext, so this imports nothing of gdbext and runs its command.
"""

from __future__ import annotations

import fnmatch
import json
import os
import subprocess
from typing import Any

from conan.errors import ConanException  # type: ignore[import-not-found, import-untyped, unused-ignore]

SCHEMA = 1
SETTINGS = os.path.splitext(__file__)[0] + ".json"


def installed_settings() -> dict[str, Any]:
    if not os.path.exists(SETTINGS):
        return {}
    with open(SETTINGS, encoding="utf-8") as file:
        settings: dict[str, Any] = json.load(file)
    if settings.get("schema") != SCHEMA:
        raise ConanException(f"{SETTINGS} is of another version; run `gdbext install --conan`")
    return settings


def post_package(conanfile: Any) -> None:
    installed = installed_settings()

    def setting(name: str) -> Any:
        value = conanfile.conf.get(f"user.gdbext:{name}")
        if value is None:
            value = os.environ.get(f"GDBEXT_{name.upper()}") or installed.get(name)
        return value

    def words(name: str) -> list[str]:
        value = setting(name) or []
        listed = value if isinstance(value, (list, tuple)) else str(value).split(",")
        return [str(word).strip() for word in listed if str(word).strip()]

    def is_on(name: str) -> bool:
        return str(setting(name)).strip().lower() in ("1", "true", "yes", "on")

    channel = str(conanfile.channel or "")
    if any(fnmatch.fnmatchcase(channel, glob) for glob in words("skip_channels")):
        conanfile.output.info(f"Symbols are not published for the channel '{channel}'")
        return
    if not setting("store"):
        raise ConanException(
            "there is no symbol store to publish to; set user.gdbext:store in global.conf, "
            "or run `gdbext install --conan --to STORE`"
        )
    command = [*installed.get("command", ["gdbext"]), "symbols"]
    command += ["strip" if is_on("strip") else "publish", conanfile.package_folder]
    command += [f"--to={setting('store')}", *(f"--label={label}" for label in words("labels"))]
    folders = [conanfile.build_folder, conanfile.source_folder]
    build, source = (folder if folder and os.path.isdir(folder) else None for folder in folders)
    if build:
        command.append(f"--look-in={build}")
    if is_on("sources"):
        command += ["--sources", *(f"--source-root={root}" for root in (source, build) if root)]

    try:
        done = subprocess.run(
            command, capture_output=True, encoding="utf-8", errors="replace", check=False
        )
    except OSError as error:
        raise ConanException(
            f"cannot run {command[0]}: {error.strerror}; run `gdbext install --conan` again"
        ) from None
    for line in done.stdout.splitlines():
        conanfile.output.info(line)
    if done.returncode:
        raise ConanException(f"the symbols were not published:\n{done.stderr}")
    for line in done.stderr.splitlines():
        conanfile.output.warning(line)
