"""gdb's settings while cores are loaded. All inferiors share them."""

from __future__ import annotations

import contextlib

import gdb

from gdbext.errors import Error
from gdbext.reports.debugger import quote
from gdbext.text_file import as_text

# Bazel records this as the folder of its builds, which gdb would take for its own.
BAZEL_FOLDER = "/proc/self/cwd"
BAZEL_RULE = f"substitute-path {BAZEL_FOLDER}"
LIST_SEPARATORS = {"debug-file-directory": ":", "directories": " "}

# For each changed setting: the user's value, and ours as gdb shows it.
_changed: dict[str, tuple[str, str]] = {}
# What each core has asked for, with the newest core first.
_wishes: dict[str, dict[object, str]] = {}


def quietly(command: str) -> None:
    if "\n" in command:
        raise Error(f"gdb cannot take the line break in {command!r}; rename that folder")
    gdb.execute(as_text(command), to_string=True)


def current(name: str) -> str:
    if name == BAZEL_RULE:  # gdb has no parameter for it
        return ""
    value = gdb.parameter(name)
    text = ("on" if value else "off") if isinstance(value, bool) else str(value or "")
    return quote(text) if name == "directories" else text


def _is_ours(name: str) -> bool:
    """False once the user has chosen another value."""
    return name in _changed and _changed[name][1] == current(name)


def users_value(name: str) -> str:
    return _changed[name][0] if _is_ours(name) else current(name)


def _apply(name: str) -> None:
    """A list has the folders of all cores. Any other setting follows the newest."""
    users = users_value(name)
    values = [*_wishes[name].values(), users]
    value = LIST_SEPARATORS[name].join(values) if name in LIST_SEPARATORS else values[0]
    if name == BAZEL_RULE and not value:
        with contextlib.suppress(gdb.error):  # the user may have removed the rule
            quietly(f"unset {name}")
    elif value != current(name):  # setting a sysroot makes gdb read the libraries again
        quietly(f"set {name} {value}")
    _changed[name] = (users, current(name))


def change(owner: object, name: str, value: str) -> None:
    others = {key: wish for key, wish in _wishes.get(name, {}).items() if key is not owner}
    _wishes[name] = {owner: value, **others}
    _apply(name)


def withdraw(owner: object) -> None:
    for name, wishes in reversed(_wishes.items()):
        if wishes.pop(owner, None) is not None and _is_ours(name):
            _apply(name)


def abandon() -> None:
    """For gdb's exit, when a new sysroot would make it unload each library first."""
    _wishes.clear()
