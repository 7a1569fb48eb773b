"""The debuginfod servers to ask, and the token that each may see."""

from __future__ import annotations

import os

from gdbext.errors import Error


def token_for(url: str) -> str | None:
    """The token that GDBEXT_READ_TOKENS binds to the longest prefix of this URL."""
    bound = {}
    for entry in os.environ.get("GDBEXT_READ_TOKENS", "").split():
        prefix, _, token = entry.partition("=")
        if "://" not in prefix or not token:
            raise Error("GDBEXT_READ_TOKENS must be URL=TOKEN pairs, separated by spaces")
        # With the slash, a prefix cannot match a longer host, port or folder name.
        bound[prefix.rstrip("/") + "/"] = token
    matching = [prefix for prefix in bound if f"{url}/".startswith(prefix)]
    return bound[max(matching, key=len)] if matching and "/../" not in f"{url}/" else None


def servers() -> list[tuple[str, str | None]]:
    """(URL, token) for each server in DEBUGINFOD_URLS."""
    found = []
    policy = ""
    for word in os.environ.get("DEBUGINFOD_URLS", "").split():
        # libdebuginfod's signature policy applies to the URLs that follow it.
        if word.startswith("ima:"):
            policy = word + " "
        else:
            found.append((policy + word, token_for(word)))
    return found
