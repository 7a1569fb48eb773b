"""Reads saved JSON back into the model, checking it against the model's annotations."""

from __future__ import annotations

import functools
import json
import sys
from typing import Any, Callable, TypeVar, cast

from gdbext.errors import Error
from gdbext.model import SCHEMA, Frame, Report, Task, Thread

Record = TypeVar("Record")
Decoder = Callable[[Any], Any]
PLAIN_TYPES = {"str": str, "int": int, "bool": bool}
ADDRESS_FIELDS = ("pc", "offset", "start", "end")
FRAMES_REMEMBERED = 4096


def _expect(kind: type, value: Any) -> Any:
    if type(value) is not kind:
        raise ValueError(f"{json.dumps(value)[:40]} is not of the type {kind.__name__}")
    return value


def _decoder(annotation: str, module: str) -> Decoder:
    """Annotations are read as text, since Python 3.8 cannot evaluate them."""
    if annotation.endswith(" | None"):
        present = _decoder(annotation[: -len(" | None")], module)
        return lambda value: None if value is None else present(value)
    if annotation.startswith("tuple["):
        name = annotation[len("tuple[") : -len(", ...]")]
        item = _shared_frame if name == "Frame" else _decoder(name, module)
        return lambda value: tuple(map(item, _expect(list, value)))
    if annotation.startswith("dict[str, "):
        entry = _decoder(annotation[len("dict[str, ") : -1], module)
        return lambda value: {key: entry(each) for key, each in _expect(dict, value).items()}
    if annotation in PLAIN_TYPES:
        return functools.partial(_expect, PLAIN_TYPES[annotation])
    return functools.partial(from_json, getattr(sys.modules[module], annotation))


@functools.lru_cache(maxsize=None)
def _field_decoders(record: Any) -> dict[str, Decoder]:
    return {
        name: _decoder(getattr(annotation, "__forward_arg__", annotation), record.__module__)
        for name, annotation in record.__annotations__.items()
    }


def from_json(record: Callable[..., Record], value: Any) -> Record:
    """Build a NamedTuple from parsed JSON, or raise ValueError. Unknown keys are passed over."""
    decoders = _field_decoders(record)
    fields = {
        key: decoders[key](each) for key, each in _expect(dict, value).items() if key in decoders
    }
    if "class_" in decoders and "class" in value:  # a keyword cannot name a field
        fields["class_"] = decoders["class_"](value["class"])
    for name in ADDRESS_FIELDS:
        if isinstance(fields.get(name), str):
            int(fields[name], 16)
    missing = decoders.keys() - fields.keys() - cast(Any, record)._field_defaults.keys()
    if missing:
        raise ValueError(f"{', '.join(sorted(missing))} missing")
    return record(**fields)


@functools.lru_cache(maxsize=FRAMES_REMEMBERED, typed=True)  # or 1 would pass for true
def _frame_of(keys: tuple[str, ...], *values: Any) -> Frame:
    return from_json(Frame, dict(zip(keys, values)))


def _shared_frame(value: Any) -> Frame:
    """Thousands of threads share a few frames, so each is checked and built once."""
    try:
        return _frame_of(tuple(_expect(dict, value)), *value.values())
    except TypeError:  # it holds a list
        return from_json(Frame, value)


def _bare_frames(owner: Thread | Task) -> tuple[Frame, ...]:
    return tuple(f if f.variables is None else f._replace(variables=None) for f in owner.frames)


def _without_variables(thread: Thread) -> Thread:
    python = thread.python and thread.python._replace(
        frames=tuple(frame._replace(variables=None) for frame in thread.python.frames)
    )
    return thread._replace(frames=_bare_frames(thread), python=python)


def parse_json(content: bytes, name: str) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        if json.detect_encoding(content).startswith("utf-8"):
            raise Error(f"{name}: is not valid JSON ({error}); save it again with -o") from None
        raise Error(
            f"{name}: is UTF-16 text but not valid JSON; convert a log with `iconv -f utf-16`"
        ) from None


def check_schema(document: Any, name: str) -> dict[str, Any]:
    """The parsed document, if this version can read it."""
    if not isinstance(document, dict) or type(document.get("schema")) is not int:
        raise Error(f"{name}: is not JSON as gdbext saves it; pass each result unchanged")
    if document["schema"] != SCHEMA:
        raise Error(f"{name}: has schema {document['schema']!r}, not {SCHEMA}; update gdbext")
    return document


def report_from(
    document: dict[str, Any], name: str, env: bool = False, full: bool = False
) -> Report:
    """What a saved report holds of the process's private data is kept only if asked for."""
    try:
        report = from_json(Report, document)
        if not report.threads:
            raise ValueError("no threads")
    except ValueError as error:
        raise Error(f"{name}: is not a crash report ({error}); name the dump itself") from None
    if not env:
        report = report._replace(
            process=report.process._replace(command_line=None, environment=None)
        )
    if not full:
        report = report._replace(
            threads=tuple(map(_without_variables, report.threads)),
            tasks=tuple(task._replace(frames=_bare_frames(task)) for task in report.tasks),
        )
    return report


def load_report(content: bytes, name: str, env: bool = False, full: bool = False) -> Report:
    return report_from(check_schema(parse_json(content, name), name), name, env, full)


def given_fields(record: Any) -> dict[str, Any]:
    """Those that differ from their defaults, which `from_json` fills in again."""
    defaults = record._field_defaults
    return {key: each for key, each in record._asdict().items() if each != defaults[key]}
