"""What a file's name promises. A file without a crash that breaks the promise may have lost one."""

from __future__ import annotations

import json
import os
import re
import stat

from gdbext.errors import Error, NotADump


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.I | re.S)


PACKED = r"(\.(zst|lz4|xz|gz|bz2|lzo|zip|7z|\d+))?"
DUMP_NAME = _pattern(rf"core(\..*)?|\.partial\..*|.*\.(core|coredump|dmp|mdmp){PACKED}")
# A program or script may be called core-test2, but so may a dump from `core-%e-%p`.
LIKELY_DUMP_NAME = _pattern(r"(vgcore\.|core[-_]).*\d")
# Jars and wheels are archives too, with files such as core.properties and core.pyx.
MEMBER_NAME = _pattern(rf"(core(\..*\d)?|.*\.(core|coredump|dmp|mdmp)){PACKED}")
SHARD_NAME = _pattern(r"(.*[-_.])?(shard|triage)([-_.]?\d+)?")
LOG_NAME = _pattern(rf".*\.log{PACKED}")
NEVER_EMPTY = _pattern(r".*\.(json|crash|dump|zst|lz4|xz|gz|bz2|zip|tar|tgz)")
# core.c and its like are in every other build tree.
OTHER_SUFFIX = _pattern(
    r".*\.([chados]|cc|cpp|cxx|hh|hpp|so|dwo|gcda|gcno|cmake|rs|go|py[ci]?|[cm]?js|ts|map|css|html"
    r"|md|rst|pod|pm|txt|log|json|xml|ya?ml|toml|sh|jar|class|whl|wasm|dll|png|jpe?g|gif|svg|pdf)"
)
# `core.%e` gives these for a crash of sh or go, and leaves them empty on a full disk.
PROGRAM_SUFFIX = _pattern(r".*\.(sh|go|cc|cmake)")
CRASH_WORD = _pattern(
    r"(?<![a-z])((vg)?core|coredump|(mini)?dump|m?dmp|crash(es)?|shard|triage|result|report|log"
    r"|artifact|std(err|out)|json|zst|lz4)s?(?![a-z])"
)

SKIPPABLE_FRAMES = [bytes([first, 0x2A, 0x4D, 0x18]) for first in range(0x50, 0x60)]
COMPRESSED = {
    ".zst": (b"\x28\xb5\x2f\xfd", *SKIPPABLE_FRAMES),
    ".lz4": (b"\x04\x22\x4d\x18", b"\x02\x21\x4c\x18", *SKIPPABLE_FRAMES),
    ".xz": (b"\xfd7zXZ",),
    ".gz": (b"\x1f\x8b",),
    ".bz2": (b"BZh",),
    ".tgz": (b"\x1f\x8b",),
    ".zip": (b"PK",),
}
ELF = b"\x7fELF"
PICTURES = (b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"%PDF-")
# As tsconfig.json may be: with comments or a last comma, but whole.
LOOSE_JSON = re.compile(rb"[^\w<]{0,3}\s*(//|/\*|[\[{])[^\0]*[\]}]\s*")
SERVER_ERROR_KEYS = {"message", "error", "status", "code", "detail", "documentation_url"}
JSON_CHECKED = 64 << 20
HEAD, STRAY_ZEROS = 4096, 64
AGAIN = "run the job that writes it again"


def must_be_dump(path: str, empty: bool) -> bool:
    """Whether a file's name promises a crash, so that passing over it could hide one."""
    name = os.path.basename(path)
    if empty and (
        LIKELY_DUMP_NAME.fullmatch(name)
        or (DUMP_NAME.fullmatch(name) and PROGRAM_SUFFIX.fullmatch(name))
    ):
        return True
    return bool(DUMP_NAME.fullmatch(name)) and not OTHER_SUFFIX.fullmatch(name)


def member_must_be_dump(name: str) -> bool:
    """Likewise for a file in an archive."""
    return bool(MEMBER_NAME.fullmatch(os.path.basename(name)))


def may_have_led_to_crash(link: str, target: str) -> bool:
    """For a link to nowhere: `cores` and `run.log` may have, `latest` and `core.css` not."""
    name = os.path.basename(link)
    if OTHER_SUFFIX.fullmatch(name) and not name.lower().endswith((".log", ".json", ".txt")):
        return False
    return bool(CRASH_WORD.search(f"{name} {os.path.basename(target.rstrip('/'))}"))


def _check_json(path: str) -> None:
    with open(path, "rb") as file:
        content = file.read(JSON_CHECKED)
    try:
        value = json.loads(content)
    except (ValueError, RecursionError) as error:
        # `go test -json` and many logs have one object on each line.
        is_series = getattr(error, "msg", "") == "Extra data" and content.startswith(b"{")
        if is_series or len(content) == JSON_CHECKED or LOOSE_JSON.fullmatch(content):
            return
        raise Error(f"{path}: is not valid JSON ({error}); if it is a result, {AGAIN}") from None
    keys = value.keys() if isinstance(value, dict) else set()
    if value is None or (keys <= SERVER_ERROR_KEYS and keys & {"message", "error"}):
        raise Error(f"{path}: holds only null or an error message; if it is a result, {AGAIN}")


def _check_packing(path: str, name: str, head: bytes) -> None:
    suffix = os.path.splitext(name)[1]
    # A whole tar would have been read as an archive.
    if not head.startswith(COMPRESSED.get(suffix, b"")) or suffix == ".tar":
        raise Error(f"{path}: is not a valid {suffix} file; copy it again, or rename it")


def _member_promises(name: str) -> bool:
    patterns = (MEMBER_NAME, LIKELY_DUMP_NAME, LOG_NAME)
    is_shard = SHARD_NAME.fullmatch(re.sub(r"\.json$", "", name))
    return bool(is_shard) or any(pattern.fullmatch(name) for pattern in patterns)


def check_passed_over(path: str, verdict: NotADump, member: str | None = None) -> None:
    """Raises if the name of a file without a crash says that it should have had other content.

    `member` is the name in an archive that `path` is a copy of.
    """
    # What came through a pipe is gone, and was hardly given by accident.
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise verdict
    name = os.path.basename(member or path).lower()
    if member and not _member_promises(name):
        return
    with open(path, "rb") as file:
        head = file.read(HEAD)
    if head.startswith(PICTURES):
        return
    text = head.strip().lower()
    is_shard = SHARD_NAME.fullmatch(name)
    is_likely_dump = LIKELY_DUMP_NAME.fullmatch(name)
    if not text and (is_shard or is_likely_dump or NEVER_EMPTY.fullmatch(name)):
        raise Error(f"{path}: is empty; {AGAIN}")
    is_opaque = (b"\0" in head and not head.startswith(ELF)) or ELF.startswith(head)
    if must_be_dump(name, not head) or (is_opaque and (is_shard or is_likely_dump)):
        raise verdict
    _check_packing(path, name, head)
    if name.endswith(".json") or (is_shard and text.startswith((b"{", b"null"))):
        _check_json(path)
    elif is_shard and text.startswith((b"<html", b"<!doctype")):
        raise Error(f"{path}: is a web page, not a result; download it again")
    elif name.endswith(".log") and head.lstrip(b"\0").count(0) > STRAY_ZEROS:
        raise Error(f"{path}: is UTF-16 or binary; save it as UTF-8, or remove it")
