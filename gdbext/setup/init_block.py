"""gdbext's marked block in one of the user's init files."""

from __future__ import annotations

import re

from gdbext.files import replace_text

BEGIN = "# >>> gdbext: `gdbext install --uninstall` removes this block >>>"
END = "# <<< gdbext <<<"
# A `source gdbext` of the user's own would look in the current folder, so the block replaces it.
OURS = re.compile(
    rf"^{re.escape(BEGIN)}.*?^{re.escape(END)}[^\n]*\n?|^[ \t]*source[ \t]+gdbext[ \t]*(\r?\n|\Z)",
    re.MULTILINE | re.DOTALL,
)


def marked(lines: str) -> str:
    return f"{BEGIN}\n{lines}{END}\n"


def read(path: str) -> str:
    try:
        with open(path, encoding="utf-8", errors="surrogateescape", newline="") as file:
            return file.read()
    except FileNotFoundError:
        return ""


def _replace(path: str, before: str, after: str) -> bool:
    if after != before:
        replace_text(path, after)
    return after != before


def install(path: str, block: str) -> bool:
    """Return whether the file changed."""
    before = read(path)
    found = OURS.search(before)
    if found:
        after = before[: found.start()] + block + OURS.sub("", before[found.end() :])
    else:
        after = before + ("\n" if before and not before.endswith("\n") else "") + block
    return _replace(path, before, after)


def uninstall(path: str) -> bool:
    before = read(path)
    return _replace(path, before, OURS.sub("", before))
