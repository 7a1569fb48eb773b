"""A Sentry event that has addresses instead of a minidump, written as the crash handler's lines.

sentry-native's in-process backend sends these. docs/handler.md specifies the lines.
"""

from __future__ import annotations

import json
import os
import re
import signal
from typing import Any, Iterator

FRAMES_MAX = 512
IMAGES_MAX = 4096


def _address(value: Any) -> int:
    return int(value, 16) if isinstance(value, str) else int(value)


def _word(text: str) -> str:
    plain = text.encode("utf-8", "replace")[:1000]
    return re.sub(rb"[^!-\[\]-~]", lambda byte: b"\\x%02x" % byte[0][0], plain).decode()


def _lines(event: Any) -> Iterator[str]:
    exception = event["exception"]["values"][-1]
    number = signal.Signals(exception["mechanism"]["meta"]["signal"]["number"])
    images = [
        (_address(image["image_addr"]), _address(image["image_size"]), image)
        for image in event["debug_meta"]["images"][:IMAGES_MAX]
    ]
    # The event's id makes each crash's text its own.
    yield f"crash {number.name} signal={number.value} event={_word(event['event_id'])}"
    paths = (image["code_file"] for *_, image in images)
    if program := next((path for path in paths if ".so" not in os.path.basename(path)), None):
        yield f"process program={_word(program)}"
    frames = exception["stacktrace"]["frames"][::-1]
    for index, frame in enumerate(frames[:FRAMES_MAX]):
        address, place = _address(frame["instruction_addr"]), "?"
        for start, size, image in images:
            if start <= address < start + size:
                place = f"{_word(image['code_file'])}+{address - start:#x}"
                place += f" build-id={_word(image['code_id'])}" if image.get("code_id") else ""
        yield f"#{index} {'ra' if index else 'pc'} {address:#x} {place}"
    yield f"end frames={len(frames)} stop={'limit' if len(frames) > FRAMES_MAX else 'outermost'}"


def as_log(event: bytes) -> bytes:
    """Empty for any other event."""
    try:
        return "".join(f"gdbext/1[0]: {line}\n" for line in _lines(json.loads(event))).encode()
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        return b""
