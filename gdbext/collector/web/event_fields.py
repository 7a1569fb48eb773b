"""Reads the fields of a Sentry event. Any of them may be absent, or of another type."""

from __future__ import annotations

import contextlib
import json
import re
from typing import Any

from gdbext.collector.context_fields import moment
from gdbext.collector.crash_context import BREADCRUMBS_MAX, USER_FIELDS, Breadcrumb, CrashContext

UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")


def at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def text(value: Any) -> str:
    """Empty for all but a string, a number or a flag."""
    if isinstance(value, str):
        return value
    return json.dumps(value) if isinstance(value, (int, float)) else ""


def listed(holder: Any, key: str) -> list[Any]:
    """Sentry takes `[a, b]`, `{"values": [a, b]}`, and `a` alone."""
    value = at(holder, key)
    if isinstance(value, dict):
        value = value.get("values", [value])
    return value if isinstance(value, list) else []


def _shown(value: Any) -> str:
    with contextlib.suppress(TypeError, ValueError, RecursionError):
        return json.dumps(value) if isinstance(value, (dict, list)) else text(value)
    return ""


def _pairs(given: Any) -> dict[str, str]:
    """From an object, or from a list of pairs."""
    if isinstance(given, list):
        return {
            text(pair[0]): _shown(pair[1])
            for pair in given
            if isinstance(pair, list) and len(pair) == 2
        }
    return {text(key): _shown(given[key]) for key in given} if isinstance(given, dict) else {}


def breadcrumbs(given: list[Any]) -> tuple[Breadcrumb, ...]:
    return tuple(
        Breadcrumb(
            moment(at(each, "timestamp")),
            text(at(each, "category")) or text(at(each, "type")),
            text(at(each, "level")),
            text(at(each, "message")),
            _pairs(at(each, "data")),
        )
        for each in given[-BREADCRUMBS_MAX:]
        if isinstance(each, dict)
    )


def context_of(event: Any) -> CrashContext:
    tags = _pairs(at(event, "tags"))
    user = {key: value for key in USER_FIELDS if (value := text(at(event, "user", key)))}
    device = at(event, "contexts", "device")
    host = tags.pop("server_name", "")
    machines = (at(device, "device_unique_identifier"), at(device, "id"), at(event, "server_name"))
    machine = next(filter(None, map(text, machines)), host)
    # sentry-native names no machine, but gives a user without an id that of the installation.
    if not machine and UUID.fullmatch(user.get("id", "")):
        machine = user["id"]
    if dist := text(at(event, "dist")):
        tags.setdefault("dist", dist)
    return CrashContext(
        event_id=text(at(event, "event_id")),
        crashed=moment(at(event, "timestamp")),
        release=text(at(event, "release")),
        environment=text(at(event, "environment")),
        tags=tags,
        user=user,
        machine=machine,
        breadcrumbs=breadcrumbs(listed(event, "breadcrumbs")),
    )
