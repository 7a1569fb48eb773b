"""A crash's context from flat pairs: Crashpad's annotations, a form's fields, or `upload --tag`."""

from __future__ import annotations

import contextlib
import math
import re
from datetime import datetime, timezone
from typing import Iterable

from gdbext.collector.crash_context import CrashContext

RELEASE_KEYS = ("release", "version", "ver", "_version")
SENTRYS_OWN = re.compile(r"sentry($|\[|__)")


def parse_time(written: str) -> float:
    """Seconds since 1970, from ISO 8601. UTC is the default. Raises ValueError or OverflowError."""
    # Before 3.11, Python takes no Z, and only 3 or 6 digits after the point.
    text = written.upper().replace("Z", "+00:00")
    whole, _, rest = text.partition(".")
    zone = rest.lstrip("0123456789")
    parsed = datetime.fromisoformat(whole + zone)
    fraction = float(f"0.{rest[: len(rest) - len(zone)]}")
    return parsed.replace(tzinfo=parsed.tzinfo or timezone.utc).timestamp() + fraction


def moment(value: object) -> float:
    """Seconds since 1970, from a number or from RFC 3339. 0 for anything else."""
    if not isinstance(value, (str, int, float)):
        return 0
    with contextlib.suppress(ValueError, OverflowError):
        return float(value) if math.isfinite(float(value)) else 0
    with contextlib.suppress(ValueError, OverflowError):
        return parse_time(str(value))
    return 0


def from_pairs(pairs: Iterable[tuple[str, str]]) -> CrashContext:
    """What has no meaning of its own becomes a tag."""
    tags = {key: value for key, value in pairs if not SENTRYS_OWN.match(key)}
    release = next(filter(None, [tags.pop(key, "").strip() for key in RELEASE_KEYS]), "")
    environment, user = tags.pop("environment", ""), tags.pop("user", "")
    machine = tags.pop("guid", "")  # Crashpad's and Breakpad's id of the installation
    return CrashContext(
        release=release,
        environment=environment,
        user={"id": user} if user else {},
        machine=machine,
        tags=tags,
    )


def merged(first: CrashContext, *others: CrashContext) -> CrashContext:
    """Each field from the first context that has it, and the tags of all."""
    contexts = (first, *others)
    tags: dict[str, str] = {}
    for each in contexts:
        tags.update({key: value for key, value in each.tags.items() if key not in tags})
    fields = (next(filter(None, values), values[0]) for values in zip(*contexts))
    return CrashContext._make(fields)._replace(tags=tags)
