"""A Sentry event that has addresses instead of a minidump, written as the crash handler's lines.

sentry-native's in-process backend sends these. docs/handler.md specifies the lines.
"""

from __future__ import annotations

import bisect
import os
import re
import signal
import uuid
from typing import Any, Iterator, NamedTuple

from gdbext.collector import debug_ids
from gdbext.collector.web.event_fields import at, listed, text

FRAMES_MAX = 512
LIBRARY = re.compile(r".*\.so(\..*)?|\[.*")


class NoStack(Exception):
    """The event tells of a crash, but cannot be analysed. The message says why."""


class _Image(NamedTuple):
    start: int
    size: int  # 0 if it is unknown
    path: str
    identity: str  # as a frame's line has it


def _number(value: Any) -> int | None:
    try:
        number = int(value, 0) if isinstance(value, str) else int(value)
    except (ValueError, TypeError, OverflowError):
        return None
    return number if 0 <= number < 1 << 64 else None


def _word(value: str) -> str:
    plain = value.encode("utf-8", "replace")[:1000]
    return re.sub(rb"[^!-\[\]-~]", lambda byte: b"\\x%02x" % byte[0][0], plain).decode()


def _signal_of(exception: Any) -> signal.Signals | None:
    """The name goes first: on another system, the same number may be another signal."""
    given = at(exception, "mechanism", "meta", "signal")
    for name in (text(at(given, "name")), text(at(exception, "type"))):
        if name in signal.Signals.__members__:
            return signal.Signals[name]
    return next((each for each in signal.Signals if each == _number(at(given, "number"))), None)


def tells_of_crash(event: Any) -> bool:
    return (
        at(event, "level") == "fatal"
        or any(at(thread, "crashed") is True for thread in listed(event, "threads"))
        or any(
            at(each, "mechanism", "handled") is False or _signal_of(each)
            for each in listed(event, "exception")
        )
    )


def _image(given: Any) -> _Image | None:
    start, code_id = _number(at(given, "image_addr")), text(at(given, "code_id")).lower()
    debug_id = re.match(r"[0-9a-f]{32}", text(at(given, "debug_id")).lower().replace("-", ""))
    identity = ""
    if re.fullmatch(r"(?:[0-9a-f]{2}){1,64}", code_id):
        identity = f" build-id={code_id}"
    elif debug_id and int(debug_id[0], 16):
        code_id = uuid.UUID(debug_id[0]).bytes_le.hex()
        identity = f" build-id={code_id}{debug_ids.MARK}"
    path = text(at(given, "code_file")) or text(at(given, "debug_file")) or text(at(given, "name"))
    size = _number(at(given, "image_size")) or 0
    return None if start is None else _Image(start, size, path, identity)


def _stack(event: Any, exception: Any) -> Any:
    """An exception may leave its stack to the thread that it names, or to the one that crashed."""
    threads, wanted = listed(event, "threads"), text(at(exception, "thread_id"))
    holders = [
        exception,
        *(each for each in threads if wanted and text(at(each, "id")) == wanted),
        *(each for each in threads if at(each, "crashed") is True),
        event,
        *(threads if len(threads) == 1 and not wanted else ()),
    ]
    stacks = (at(each, "stacktrace") for each in holders)
    return next((stack for stack in stacks if listed(stack, "frames")), None)


def _address(frame: Any, images: list[_Image | None]) -> int | None:
    address = _number(at(frame, "instruction_addr"))
    mode = text(at(frame, "addr_mode")) or "abs"
    if mode == "abs" or address is None:
        return address
    index = _number(mode.removeprefix("rel:"))
    image = images[index] if index is not None and index < len(images) else None
    return _number(image.start + address) if image else None


def _place(frame: Any, address: int, images: list[_Image]) -> str:
    """An image without a size may reach up to the next one, but not over 4 GiB."""
    index = bisect.bisect_right(images, address, key=lambda image: image.start)
    image = images[index - 1] if index else None
    if not image or address - image.start >= (image.size or 1 << 32):
        return "?"
    path = image.path or text(at(frame, "package")) or "[unnamed]"
    return f"{_word(path)}+{address - image.start:#x}{image.identity}"


def _frame_lines(stack: Any, images: list[_Image | None]) -> Iterator[str]:
    frames = listed(stack, "frames")[::-1]
    by_address = sorted(filter(None, images))
    # With "none", the SDK has already moved each return address back into its call.
    moved = at(stack, "instruction_addr_adjustment") == "none"
    for index, frame in enumerate(frames[:FRAMES_MAX]):
        address = _address(frame, images)
        if address is None and not index:
            raise NoStack("its stack has no addresses")
        if address is None:
            yield "skip frames=1"
            continue
        address += moved and index > 0
        line = (
            f"#{index} {'ra' if index else 'pc'} {address:#x} {_place(frame, address, by_address)}"
        )
        line += " trust=frame-pointer" * (at(frame, "trust") == "fp")
        name = text(at(frame, "symbol")) or text(at(frame, "function"))
        yield f"{line} name={_word(name)}" if name else line
    yield f"end frames={len(frames)} stop={'limit' if len(frames) > FRAMES_MAX else 'outermost'}"


def _lines(event: Any, event_id: str) -> Iterator[str]:
    exceptions = listed(event, "exception")[::-1]
    exception, number = next(
        ((each, number) for each in exceptions if (number := _signal_of(each))), (None, None)
    )
    if not number:
        raise NoStack("it names no signal")
    stack = _stack(event, exception)
    if not stack:
        raise NoStack("it has no stack")
    images = list(map(_image, listed(at(event, "debug_meta"), "images")))
    # The event's id makes each crash's text its own.
    yield f"crash {number.name} signal={number.value} event={_word(event_id)}"
    paths = (image.path for image in images if image and image.path)
    if program := next(
        (each for each in paths if not LIBRARY.fullmatch(os.path.basename(each))), ""
    ):
        yield f"process program={_word(program)}"
    yield from _frame_lines(stack, images)


def as_log(event: Any, event_id: str) -> bytes:
    """Raises NoStack."""
    return "".join(f"gdbext/1[0]: {line}\n" for line in _lines(event, event_id)).encode()
