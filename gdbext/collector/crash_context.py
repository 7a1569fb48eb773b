"""What a sender says about a crash, apart from its dump."""

from __future__ import annotations

import hashlib
import itertools
import math
from typing import Mapping, NamedTuple

from gdbext.collector.settings import DEFAULT_PROJECT, MIB
from gdbext.collector.text import LABEL_MAX, clean

TAGS_MAX, TAG_KEY_MAX = 50, 64
BREADCRUMBS_MAX, BREADCRUMB_FIELDS_MAX = 200, 20
ATTACHMENTS_MAX, ATTACHMENTS_SIZE_MAX = 20, 20 * MIB
YEAR_2000 = 946_684_800
USER_FIELDS = ("id", "username", "email", "name")


class Breadcrumb(NamedTuple):
    time: float = 0
    category: str = ""
    level: str = ""
    message: str = ""
    data: Mapping[str, str] = {}


class Attachment(NamedTuple):
    name: str
    size: int
    content: bytes | None  # None if it is too large to keep


class CrashContext(NamedTuple):
    """Intake fills in what it was given. `bounded` applies every limit."""

    project: str = DEFAULT_PROJECT
    name: str = ""  # of the dump's file
    event_id: str = ""  # the id that an SDK printed
    crashed: float = 0  # seconds since 1970
    release: str = ""
    environment: str = ""
    tags: Mapping[str, str] = {}
    user: Mapping[str, str] = {}  # any of USER_FIELDS
    machine: str = ""  # any text that is the same for one machine; only a keyed hash is stored
    breadcrumbs: tuple[Breadcrumb, ...] = ()  # the oldest first
    attachments: tuple[Attachment, ...] = ()


def plain_id(id: str) -> str:
    """Crashpad and Sentry's SDKs print ids as UUIDs."""
    return clean(id.strip().replace("-", "").lower(), 64)


def id_in_project(project: str, id: str) -> str:
    """The same dump, or the same fingerprint, gets another id in each project."""
    if project == DEFAULT_PROJECT:
        return id
    return hashlib.sha256(f"{project} {id}".encode()).hexdigest()[: len(id)]


def _label(text: str) -> str:
    return text and clean(text.strip(), LABEL_MAX)


def _pairs(given: Mapping[str, str], most: int) -> dict[str, str]:
    if not given:
        return {}
    pairs = ((clean(key.strip(), TAG_KEY_MAX), _label(value)) for key, value in given.items())
    return dict(itertools.islice(filter(all, pairs), most))


def _breadcrumb(given: Breadcrumb) -> Breadcrumb:
    moment = given.time if math.isfinite(given.time) and 0 < given.time < 1 << 33 else 0
    data = _pairs(given.data, BREADCRUMB_FIELDS_MAX)
    return Breadcrumb(
        moment, _label(given.category), _label(given.level), clean(given.message), data
    )


def _attachments(given: tuple[Attachment, ...]) -> tuple[Attachment, ...]:
    """One that does not fit is listed without its content."""
    room, kept = ATTACHMENTS_SIZE_MAX, []
    for name, size, content in given[:ATTACHMENTS_MAX]:
        fits = content is not None and size <= room
        room -= size * fits
        kept.append(Attachment(_label(name) or "attachment", size, content if fits else None))
    return tuple(kept)


def bounded(given: CrashContext, now: float) -> CrashContext:
    """A time from a clock that is unset or ahead is dropped."""
    return given._replace(
        name=_label(given.name),
        event_id=plain_id(given.event_id),
        crashed=given.crashed if YEAR_2000 < given.crashed <= now else 0,
        release=_label(given.release),
        environment=_label(given.environment),
        tags=_pairs(given.tags, TAGS_MAX),
        user=_pairs(
            {key: given.user[key] for key in USER_FIELDS if key in given.user}, len(USER_FIELDS)
        ),
        breadcrumbs=tuple(map(_breadcrumb, given.breadcrumbs[-BREADCRUMBS_MAX:])),
        attachments=_attachments(given.attachments),
    )
