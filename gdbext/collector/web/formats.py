"""The filters that templates use."""

from __future__ import annotations

import re
import shlex
import time
from typing import Sequence

from flask import Blueprint

from gdbext._native import access_text, folded_name, heap_text
from gdbext.render.terminal import plural, printable

routes = Blueprint("formats", __name__)
UNITS = (("d", 24 * 3600), ("h", 3600), ("min", 60))
WEB_ADDRESS = re.compile(r"https?://[^\s]+", re.IGNORECASE)

routes.add_app_template_filter(printable)
routes.add_app_template_filter(access_text, "access_text")
routes.add_app_template_filter(heap_text, "heap_text")
routes.add_app_template_filter(folded_name, "folded")
routes.add_app_template_filter(plural)
routes.add_app_template_filter(shlex.quote, "shell")
routes.add_app_template_filter(lambda count: f"{count:,}", "number")
routes.add_app_template_test(lambda text: bool(WEB_ADDRESS.fullmatch(text)), "web_address")


@routes.app_template_filter()
def utc(moment: float, form: str = "%Y-%m-%d %H:%M:%S UTC") -> str:
    return time.strftime(form, time.gmtime(moment))


@routes.app_template_filter()
def ago(moment: float) -> str:
    age = time.time() - moment
    return next(
        (f"{age // size:.0f} {unit} ago" for unit, size in UNITS if age >= size), "just now"
    )


@routes.app_template_filter()
def heights(counts: Sequence[int]) -> list[int]:
    """In percent of the highest. A day with any crash stays visible."""
    most = max(counts)
    return [count and max(100 * count // most, 3) for count in counts]


@routes.app_template_filter()
def outline(counts: Sequence[int]) -> str:
    """An SVG path with a bar for each count."""
    bars = enumerate(heights(counts))
    return "".join(f"M{x} 100v-{height}h.8v{height}z" for x, height in bars if height)
