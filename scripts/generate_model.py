"""generate_model.py FOLDER: write model.py and report.schema.json there.

Both come from csrc/model/fields.def. `make generate` runs this for gdbext/.
"""

from __future__ import annotations

import json
import keyword
import re
import sys
from pathlib import Path
from typing import NamedTuple

MODEL = Path(__file__).resolve().parents[1] / "csrc/model"
SCHEMA = int(re.findall(r"REPORT_SCHEMA = (\d+)", (MODEL / "report.h").read_text())[0])
MODULE_HEAD = f'''\
"""The report, as named tuples that mirror its JSON. docs/report.md describes each field.

Generated from csrc/model/fields.def by scripts/generate_model.py; do not edit.
"""

from __future__ import annotations

from typing import NamedTuple

SCHEMA = {SCHEMA}
'''
SCHEMA_HEAD = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "title": "gdbext crash report",
    "description": "docs/report.md describes each field. Later releases may add fields without "
    "changing `schema`.",
}


class Type(NamedTuple):
    annotation: str
    schema: dict
    default: str = "None"  # where the JSON leaves the field out


def string(**schema: str) -> Type:
    return Type("str", {"type": "string", **schema})


TYPES = {
    "Flag": Type("bool", {"type": "boolean"}, "False"),
    **dict.fromkeys(("Integer", "Long", "Count", "Size"), Type("int", {"type": "integer"}, "0")),
    **dict.fromkeys(("String", "Path", "Name", "ModuleIndex"), string()),
    "Address": string(pattern="^0x[0-9a-f]+$"),
    "Hex": string(pattern="^[0-9a-f]+$"),
    "SignalName": string(pattern="^SIG"),
    "Attributes": Type(
        "dict[str, str]", {"type": "object", "additionalProperties": {"type": "string"}}
    ),
}


def or_null(schema: dict) -> dict:
    if "enum" in schema:
        return {"enum": [*schema["enum"], None]}
    return {**schema, "type": [schema["type"], "null"]}


def generate() -> tuple[str, dict]:
    table = re.sub(r"(?s)/\*.*?\*/", "", (MODEL / "fields.def").read_text())
    types, module, records = dict(TYPES), MODULE_HEAD, {}
    for macro, text in re.findall(r"(\w+)\(([^)]*)\)", table):
        first, *rest = re.split(r",\s*", text)
        if macro == "WORDS":
            types[first] = Type("str", {"enum": re.findall(r'"(.*?)"', text)})
        elif macro in ("VECTOR", "VECTOR_AS", "SLICE"):
            item = types[rest[0]]
            schema = {"type": "array", "items": item.schema}
            types[first] = Type(f"tuple[{item.annotation}, ...]", schema, "()")
        elif macro == "RECORD":
            key = re.sub(r"\B(?=[A-Z])", "_", rest[0]).lower()
            types[first] = Type(rest[0], {"$ref": f"#/$defs/{key}"})
            record = records[key] = {"type": "object", "required": [], "properties": {}}
            module += f"\n\nclass {rest[0]}(NamedTuple):\n"
        elif macro in ("FIELD", "POINTER"):
            (annotation, schema, default), (name, presence) = types[first], rest
            default = "None" if macro == "POINTER" else default
            if presence == "IF_SET":
                annotation += f"{' | None' * (default == 'None')} = {default}"
            else:
                record["required"].append(name)
            if presence in ("OR_NULL", "WITH_PREVIOUS"):
                annotation, schema = annotation + " | None", or_null(schema)
            if hasattr(tuple, name):  # the field hides a method, which is harmless
                annotation += "  # type: ignore[assignment]"
            module += f"    {name}{'_' * keyword.iskeyword(name)}: {annotation}\n"
            record["properties"][name] = schema
    report = records.pop("report")
    report["properties"]["schema"] = {"const": SCHEMA}
    report["properties"]["threads"]["minItems"] = 1
    return module, {**SCHEMA_HEAD, **report, "$defs": records}


def laid_out(value: object, indent: str = "") -> str:
    """As JSON, with a line for each field."""
    if not isinstance(value, dict) or value.keys() & {"enum", "items", "const", "$ref"}:
        return json.dumps(value)
    if isinstance(value.get("type"), (str, list)) and "properties" not in value:
        return json.dumps(value)
    lines = (f'{indent}  "{key}": {laid_out(each, indent + "  ")}' for key, each in value.items())
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


if __name__ == "__main__":
    source, schema = generate()
    Path(sys.argv[1], "model.py").write_text(source)
    Path(sys.argv[1], "report.schema.json").write_text(laid_out(schema) + "\n")
