"""gdbext's block in the user's gdb init file."""

from __future__ import annotations

import os
import re
import shutil
import tempfile

from gdbext import paths

BEGIN = "# >>> gdbext: `gdbext install --uninstall` removes this block >>>"
END = "# <<< gdbext <<<"
# A `source gdbext` of the user's own would look in the current folder, so the block replaces it.
OURS = re.compile(
    rf"^{re.escape(BEGIN)}.*?^{re.escape(END)}[^\n]*\n?|^[ \t]*source[ \t]+gdbext[ \t]*(\r?\n|\Z)",
    re.MULTILINE | re.DOTALL,
)


def block() -> str:
    # gdb looks for `gdbext` in the current folder first, so the block goes to the loader's folder
    # and the loader comes back. Were the loader missing, open() stops gdb from searching further.
    return (
        f"{BEGIN}\n"
        f"python import os; open({paths.LOADER!a}).close(); "
        f'_gdbext_cwd = os.open(".", os.O_PATH); os.chdir({os.path.dirname(paths.LOADER)!a})\n'
        "source gdbext\n"
        f"{END}\n"
    )


def candidates() -> list[str]:
    """gdb reads only the first of these that exists."""
    config = paths.xdg_folder("XDG_CONFIG_HOME", "~/.config")
    return [os.path.join(config, "gdb", "gdbinit"), os.path.expanduser("~/.gdbinit")]


def in_use() -> str:
    return next(filter(os.path.exists, candidates()), candidates()[-1])


def read(path: str) -> str:
    try:
        with open(path, encoding="utf-8", errors="surrogateescape", newline="") as file:
            return file.read()
    except FileNotFoundError:
        return ""


def _replace(path: str, before: str, after: str) -> bool:
    if after == before:
        return False
    path = os.path.realpath(path)  # dotfiles are often links into a repository
    descriptor, temporary = tempfile.mkstemp(prefix=".gdbinit-", dir=os.path.dirname(path))
    try:
        with open(descriptor, "w", encoding="utf-8", errors="surrogateescape", newline="") as file:
            file.write(after)
        if os.path.exists(path):
            shutil.copymode(path, temporary)
        os.replace(temporary, path)
    except BaseException:
        os.unlink(temporary)
        raise
    return True


def install(path: str) -> bool:
    """Return whether the file changed."""
    before = read(path)
    found = OURS.search(before)
    if found:
        after = before[: found.start()] + block() + OURS.sub("", before[found.end() :])
    else:
        after = before + ("\n" if before and not before.endswith("\n") else "") + block()
    return _replace(path, before, after)


def uninstall(path: str) -> bool:
    before = read(path)
    return _replace(path, before, OURS.sub("", before))
