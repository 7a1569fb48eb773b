"""Damages a chosen place in an ELF file."""

import re

from support.tools import run


def place_of(file, name):
    """Its offset and size."""
    listing = run("readelf", "-SW", file).stdout
    found = re.search(rf" {re.escape(name)} +\w+ +\w+ (\w+) (\w+)", listing)
    return int(found[1], 16), int(found[2], 16)


def overwrite(file, offset, data):
    with open(file, "r+b") as opened:
        opened.seek(offset)
        opened.write(data)
