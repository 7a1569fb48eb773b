"""Puts the man page and the completions where man and the shells find one user's own."""

from __future__ import annotations

import os
import shlex

from gdbext import paths
from gdbext.setup import init_block


def _links() -> dict[str, str]:
    share = paths.xdg_folder("XDG_DATA_HOME", "~/.local/share")
    return {name: os.path.join(share, folder, name) for name, folder in paths.SHARE_FOLDERS.items()}


def _is_ours(link: str) -> bool:
    """Whether any copy of gdbext made it. pip and pipx put files there too, which stay theirs."""
    return os.path.islink(link) and os.path.dirname(os.readlink(link)).endswith("/gdbext/help")


def _zshrc() -> str:
    return os.path.join(paths.xdg_folder("ZDOTDIR", "~"), ".zshrc")


def _zsh_block(completion: str) -> str:
    # zsh searches no folder of the user's. These lines work before compinit, after it, or alone.
    return init_block.marked(
        f"fpath+=({shlex.quote(os.path.dirname(completion))})\n"
        "(( $+functions[compdef] )) || { autoload -Uz compinit && compinit }\n"
        "autoload -Uz _gdbext && compdef _gdbext gdbext\n"
    )


def install() -> list[str]:
    """Return the files that are now in place. As links, they follow upgrades."""
    links = {name: link for name, link in _links().items() if name in os.listdir(paths.HELP)}
    for name, link in links.items():
        if _is_ours(link) or (os.path.islink(link) and not os.path.exists(link)):
            os.unlink(link)
        if not os.path.exists(link):
            os.makedirs(os.path.dirname(link), exist_ok=True)
            os.symlink(os.path.join(paths.HELP, name), link)
    if not os.path.exists(_zshrc()):
        return list(links.values())
    init_block.install(_zshrc(), _zsh_block(links["_gdbext"]))
    return [*links.values(), _zshrc()]


def uninstall() -> list[str]:
    """Return the files that were removed or changed."""
    removed = list(filter(_is_ours, _links().values()))
    for link in removed:
        os.unlink(link)
    return [*removed, _zshrc()] if init_block.uninstall(_zshrc()) else removed
