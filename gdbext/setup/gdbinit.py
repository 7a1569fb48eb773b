"""gdbext's block in the user's gdb init file."""

from __future__ import annotations

import os

from gdbext import paths
from gdbext.setup import init_block

GONE = (
    "gdbext is not where it was installed. Run `gdbext install` again, "
    "or delete gdbext's block from your gdb init file.\n"
)


def block() -> str:
    # gdb looks for `gdbext` in the current folder first, so the block goes to the loader's folder
    # and the loader comes back. Were the loader missing, gdb would search further; and an error
    # would make it skip the rest of the user's file.
    return init_block.marked(
        f"""\
python
import os
gdb.set_convenience_variable("_gdbext", os.access({paths.LOADER!a}, os.R_OK))
if gdb.convenience_variable("_gdbext"):
    _gdbext_cwd = os.open(".", os.O_PATH)
    os.chdir({os.path.dirname(paths.LOADER)!a})
else:
    gdb.write({GONE!a}, gdb.STDERR)
end
if $_gdbext
source gdbext
end
"""
    )


def loads_this_copy(content: str) -> bool:
    blocks = (found[0] for found in init_block.OURS.finditer(content))
    return any(ascii(paths.LOADER) in text and "\nsource gdbext" in text for text in blocks)


def candidates() -> list[str]:
    """gdb reads only the first of these that exists."""
    config = paths.xdg_folder("XDG_CONFIG_HOME", "~/.config")
    return [os.path.join(config, "gdb", "gdbinit"), paths.expanded("~/.gdbinit")]


def in_use() -> str:
    return next(filter(os.path.exists, candidates()), candidates()[-1])
