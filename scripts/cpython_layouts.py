#!/usr/bin/env python3
"""Print csrc/languages/cpython/layout_table.h, from the headers of the interpreters that are named.

    scripts/cpython_layouts.py python3.8 ... python3.15 > csrc/languages/cpython/layout_table.h

Name one ordinary 64-bit build of each minor version. Its headers serve the free-threaded one too.
"""

from __future__ import annotations

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Dict, NamedTuple, Optional

# From which minor version on each entry holds. An entry is "type.member", "=" and a C expression,
# or None where the field ceased to exist.
History = Dict[int, Optional[str]]

RUNTIME, INTERPRETER, THREAD = "_PyRuntimeState.", "PyInterpreterState.", "PyThreadState."
OLD_FRAME, FRAME, CODE = "PyFrameObject.", "_PyInterpreterFrame.", "PyCodeObject."
GIL, KEYS, TYPE = "struct _gil_runtime_state.", "PyDictKeysObject.", "PyTypeObject."

FIELDS: dict[str, History] = {
    "RUNTIME_INTERPRETERS": {8: RUNTIME + "interpreters.head"},
    "RUNTIME_GIL": {8: RUNTIME + "ceval.gil", 12: None},
    "RUNTIME_CURRENT": {8: RUNTIME + "gilstate.tstate_current", 12: None},
    "RUNTIME_GC": {8: RUNTIME + "gc", 9: None},
    "INTERPRETER_NEXT": {8: INTERPRETER + "next"},
    "INTERPRETER_ID": {8: INTERPRETER + "id"},
    "INTERPRETER_THREADS": {8: INTERPRETER + "tstate_head", 11: INTERPRETER + "threads.head"},
    "INTERPRETER_MODULES": {8: INTERPRETER + "modules", 12: INTERPRETER + "imports.modules"},
    "INTERPRETER_GIL": {12: INTERPRETER + "ceval.gil"},
    "INTERPRETER_GC": {9: INTERPRETER + "gc"},
    "GC_COLLECTING": {8: "struct _gc_runtime_state.collecting"},
    "GIL_LOCKED": {8: GIL + "locked"},
    "GIL_HOLDER": {8: GIL + "last_holder"},
    "GIL_SIZE": {8: "=sizeof(struct _gil_runtime_state)"},
    "THREAD_NEXT": {8: THREAD + "next"},
    "THREAD_INTERPRETER": {8: THREAD + "interp"},
    "THREAD_IDENT": {8: THREAD + "thread_id"},
    "THREAD_TID": {11: THREAD + "native_thread_id"},
    "THREAD_FRAME": {8: THREAD + "frame", 11: None, 13: THREAD + "current_frame"},
    "THREAD_CFRAME": {10: THREAD + "cframe", 13: None},
    "THREAD_RAISED_TYPE": {8: THREAD + "curexc_type", 12: None},
    "THREAD_RAISED": {8: THREAD + "curexc_value", 12: THREAD + "current_exception"},
    "THREAD_HANDLED": {8: THREAD + "exc_info"},
    "HANDLED_VALUE": {8: "_PyErr_StackItem.exc_value"},
    "HANDLED_PREVIOUS": {8: "_PyErr_StackItem.previous_item"},
    "CFRAME_FRAME": {11: "_PyCFrame.current_frame", 13: None},
    "CFRAME_PREVIOUS": {10: "CFrame.previous", 11: "_PyCFrame.previous", 12: None},
    "FRAME_PREVIOUS": {8: OLD_FRAME + "f_back", 11: FRAME + "previous"},
    "FRAME_CODE": {8: OLD_FRAME + "f_code", 11: FRAME + "f_code", 13: FRAME + "f_executable"},
    "FRAME_LASTI": {8: OLD_FRAME + "f_lasti", 11: None},
    "FRAME_INSTRUCTION": {11: FRAME + "prev_instr", 13: FRAME + "instr_ptr"},
    "FRAME_OWNER": {11: FRAME + "owner"},
    "FRAME_IS_ENTRY": {11: FRAME + "is_entry", 12: None},
    "FRAME_SLOTS": {8: OLD_FRAME + "f_localsplus", 11: FRAME + "localsplus"},
    "FRAME_NAMESPACE": {8: OLD_FRAME + "f_locals", 11: FRAME + "f_locals"},
    "FRAME_GLOBALS": {8: OLD_FRAME + "f_globals", 11: None},
    "FRAME_BYTECODE_COPY": {14: "=IF_FREE_THREADED(offsetof(_PyInterpreterFrame, tlbc_index))"},
    "FRAME_STACK": {10: OLD_FRAME + "f_valuestack", 11: None},
    "FRAME_STACK_DEPTH": {10: OLD_FRAME + "f_stackdepth", 11: FRAME + "stacktop", 14: None},
    "FRAME_STACK_TOP": {8: OLD_FRAME + "f_stacktop", 10: None, 14: FRAME + "stackpointer"},
    "FRAME_STATE": {10: OLD_FRAME + "f_state", 11: None},
    "GENERATOR_FRAME": {8: "PyGenObject.gi_frame", 11: "PyGenObject.gi_iframe"},
    "GENERATOR_RUNNING": {8: "PyGenObject.gi_running", 10: None},
    "GENERATOR_STATE": {11: "PyGenObject.gi_frame_state"},
    "STATE_CREATED": {10: "=FRAME_CREATED"},
    "STATE_DELEGATING": {13: "=FRAME_SUSPENDED_YIELD_FROM"},
    "STATE_EXECUTING": {10: "=FRAME_EXECUTING"},
    "OPCODE_YIELD_FROM": {8: "=YIELD_FROM", 11: None},
    "OWNER_GENERATOR": {11: "=FRAME_OWNED_BY_GENERATOR"},
    "OWNER_ENTRY": {12: "=FRAME_OWNED_BY_CSTACK", 14: "=FRAME_OWNED_BY_INTERPRETER"},
    "CODE_NAME": {8: CODE + "co_name", 11: CODE + "co_qualname"},
    "CODE_FILE": {8: CODE + "co_filename"},
    "CODE_FIRST_LINE": {8: CODE + "co_firstlineno"},
    "CODE_LINES": {8: CODE + "co_lnotab", 10: CODE + "co_linetable"},
    "CODE_BYTECODE": {8: CODE + "co_code", 11: CODE + "co_code_adaptive"},
    "CODE_BYTECODE_COPIES": {14: "=IF_FREE_THREADED(offsetof(PyCodeObject, co_tlbc))"},
    "CODE_FIRST_TRACEABLE": {11: CODE + "_co_firsttraceable"},
    "CODE_FLAGS": {8: CODE + "co_flags"},
    "CODE_ARGUMENTS": {8: CODE + "co_argcount"},
    "CODE_KEYWORD_ARGUMENTS": {8: CODE + "co_kwonlyargcount"},
    "CODE_SLOT_NAMES": {8: CODE + "co_varnames", 11: CODE + "co_localsplusnames"},
    "CODE_CELL_NAMES": {8: CODE + "co_cellvars", 11: None},
    "CODE_FREE_NAMES": {8: CODE + "co_freevars", 11: None},
    "CODE_CONSTANTS": {8: CODE + "co_consts", 11: None},
    "FUNCTION_CODE": {8: "PyFunctionObject.func_code", 11: None},
    "FUNCTION_NAME": {8: "PyFunctionObject.func_qualname", 11: None},
    "FUNCTION_CLOSURE": {8: "PyFunctionObject.func_closure", 11: None},
    "OBJECT_TYPE": {8: "PyObject.ob_type"},
    "OBJECT_SIZE": {8: "PyVarObject.ob_size"},
    "OBJECT_BODY": {8: "=sizeof(PyObject)"},
    "OBJECT_MANAGED_DICT": {11: "=-3 * sizeof(void *)", 13: "=MANAGED_DICT_OFFSET"},
    "OBJECT_MANAGED_VALUES": {11: "=-4 * sizeof(void *)", 12: None},
    "TYPE_NAME": {8: TYPE + "tp_name"},
    "TYPE_FLAGS": {8: TYPE + "tp_flags"},
    "TYPE_BASIC_SIZE": {8: TYPE + "tp_basicsize"},
    "TYPE_BASE": {8: TYPE + "tp_base"},
    "TYPE_ITERATE": {8: TYPE + "tp_iter"},
    "TYPE_DICT_OFFSET": {8: TYPE + "tp_dictoffset"},
    "TYPE_SHARED_KEYS": {11: "PyHeapTypeObject.ht_cached_keys"},
    "FLAG_MANAGED_DICT": {11: "=Py_TPFLAGS_MANAGED_DICT"},
    "FLAG_INLINE_VALUES": {13: "=Py_TPFLAGS_INLINE_VALUES"},
    "STR_LENGTH": {8: "PyASCIIObject.length"},
    "STR_STATE": {8: "PyASCIIObject.state"},
    "STR_KIND_BIT": {8: "=STATE_BIT(kind)"},
    "STR_COMPACT_BIT": {8: "=STATE_BIT(compact)"},
    "STR_ASCII_BIT": {8: "=STATE_BIT(ascii)"},
    "STR_ASCII_DATA": {8: "=sizeof(PyASCIIObject)"},
    "STR_DATA": {8: "PyUnicodeObject.data"},
    "BYTES_DATA": {8: "PyBytesObject.ob_sval"},
    "BYTEARRAY_DATA": {8: "PyByteArrayObject.ob_start"},
    "TUPLE_ITEMS": {8: "PyTupleObject.ob_item"},
    "LIST_ITEMS": {8: "PyListObject.ob_item"},
    "INT_TAG": {12: "PyLongObject.long_value.lv_tag"},
    "INT_DIGITS": {8: "PyLongObject.ob_digit", 12: "PyLongObject.long_value.ob_digit"},
    "SET_USED": {8: "PySetObject.used"},
    "SET_MASK": {8: "PySetObject.mask"},
    "SET_TABLE": {8: "PySetObject.table"},
    "EXCEPTION_ARGUMENTS": {8: "PyBaseExceptionObject.args"},
    "DICT_USED": {8: "PyDictObject.ma_used"},
    "DICT_KEYS": {8: "PyDictObject.ma_keys"},
    "DICT_VALUES": {8: "PyDictObject.ma_values"},
    # Before 3.11 the keys are declared in Objects/dict-common.h, which is not installed.
    "KEYS_SIZE": {8: "=sizeof(void *)", 11: None},
    "KEYS_COUNT": {8: "=4 * sizeof(void *)", 11: KEYS + "dk_nentries"},
    "KEYS_INDICES": {8: "=5 * sizeof(void *)", 11: KEYS + "dk_indices"},
    "KEYS_LOG2_INDEX_BYTES": {11: KEYS + "dk_log2_index_bytes"},
    "KEYS_KIND": {11: KEYS + "dk_kind"},
    "VALUES_ITEMS": {8: "=0", 11: "PyDictValues.values"},
    "VALUES_VALID": {13: "PyDictValues.valid"},
    # TaskObj is private to Modules/_asynciomodule.c. These count back from its end, since patch
    # releases have added members near its start. From 3.14 the module publishes its offsets.
    "TASK_STATE": {8: "=-72", 9: "=-104", 11: "=-88", 13: "=-48", 14: None},
    "TASK_COROUTINE": {8: "=-32", 11: "=-40", 13: "=-24", 14: None},
}

# The members of _Py_DebugOffsets in which a running interpreter gives the same fields.
PUBLISHED: dict[str, tuple[int, str]] = {
    "RUNTIME_INTERPRETERS": (13, "runtime_state.interpreters_head"),
    "INTERPRETER_NEXT": (13, "interpreter_state.next"),
    "INTERPRETER_ID": (13, "interpreter_state.id"),
    "INTERPRETER_THREADS": (13, "interpreter_state.threads_head"),
    "INTERPRETER_MODULES": (13, "interpreter_state.imports_modules"),
    "INTERPRETER_GIL": (13, "interpreter_state.ceval_gil"),
    "INTERPRETER_GC": (13, "interpreter_state.gc"),
    "GC_COLLECTING": (13, "gc.collecting"),
    "THREAD_NEXT": (13, "thread_state.next"),
    "THREAD_INTERPRETER": (13, "thread_state.interp"),
    "THREAD_IDENT": (13, "thread_state.thread_id"),
    "THREAD_TID": (13, "thread_state.native_thread_id"),
    "THREAD_FRAME": (13, "thread_state.current_frame"),
    "THREAD_RAISED": (15, "thread_state.current_exception"),
    "FRAME_PREVIOUS": (13, "interpreter_frame.previous"),
    "FRAME_CODE": (13, "interpreter_frame.executable"),
    "FRAME_INSTRUCTION": (13, "interpreter_frame.instr_ptr"),
    "FRAME_OWNER": (13, "interpreter_frame.owner"),
    "FRAME_SLOTS": (13, "interpreter_frame.localsplus"),
    "FRAME_BYTECODE_COPY": (14, "interpreter_frame.tlbc_index"),
    "FRAME_STACK_TOP": (14, "interpreter_frame.stackpointer"),
    "GENERATOR_FRAME": (14, "gen_object.gi_iframe"),
    "GENERATOR_STATE": (14, "gen_object.gi_frame_state"),
    "CODE_NAME": (13, "code_object.qualname"),
    "CODE_FILE": (13, "code_object.filename"),
    "CODE_FIRST_LINE": (13, "code_object.firstlineno"),
    "CODE_LINES": (13, "code_object.linetable"),
    "CODE_BYTECODE": (13, "code_object.co_code_adaptive"),
    "CODE_BYTECODE_COPIES": (14, "code_object.co_tlbc"),
    "CODE_ARGUMENTS": (13, "code_object.argcount"),
    "CODE_SLOT_NAMES": (13, "code_object.localsplusnames"),
    "OBJECT_TYPE": (13, "pyobject.ob_type"),
    "OBJECT_SIZE": (13, "tuple_object.ob_size"),
    "OBJECT_BODY": (13, "pyobject.size"),
    "TYPE_NAME": (13, "type_object.tp_name"),
    "TYPE_FLAGS": (13, "type_object.tp_flags"),
    "TYPE_BASIC_SIZE": (15, "type_object.tp_basicsize"),
    "TYPE_DICT_OFFSET": (15, "type_object.tp_dictoffset"),
    "TYPE_SHARED_KEYS": (15, "heap_type_object.ht_cached_keys"),
    "STR_LENGTH": (13, "unicode_object.length"),
    "STR_STATE": (13, "unicode_object.state"),
    "STR_ASCII_DATA": (13, "unicode_object.asciiobject_size"),
    "STR_DATA": (15, "unicode_object.compactunicodeobject_size"),
    "BYTES_DATA": (13, "bytes_object.ob_sval"),
    "TUPLE_ITEMS": (13, "tuple_object.ob_item"),
    "LIST_ITEMS": (13, "list_object.ob_item"),
    "INT_TAG": (13, "long_object.lv_tag"),
    "INT_DIGITS": (13, "long_object.ob_digit"),
    "SET_USED": (14, "set_object.used"),
    "SET_MASK": (14, "set_object.mask"),
    "SET_TABLE": (14, "set_object.table"),
    "DICT_KEYS": (13, "dict_object.ma_keys"),
    "DICT_VALUES": (13, "dict_object.ma_values"),
}

HEADERS = ("pystate", "interp", "runtime", "frame", "interpframe", "dict", "object")
PROBE = """
#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#include <opcode.h>
#include <stddef.h>
%s
#ifdef Py_GIL_DISABLED
#define IF_FREE_THREADED(value) (value)
#else
#define IF_FREE_THREADED(value) NONE
#endif
#define NONE INT_MIN
#define STATE_BIT(name) ({ PyASCIIObject s = {0}; unsigned bits; s.state.name = 1; \\
                           memcpy(&bits, &s.state, sizeof bits); __builtin_ctz(bits); })
static void show(long value) { value == NONE ? puts("NONE") : printf("%%ld\\n", value); }
int main(void) { %s }
"""
ASK = 'import sys, sysconfig; print(sys.version_info[1], sysconfig.get_paths()["include"])'
FREE_THREADED_FROM = 13


class Column(NamedTuple):
    minor: int
    free_threaded: int
    values: list[str]
    published: list[str]


def expression(history: History, minor: int) -> str:
    entry = history.get(max((since for since in history if since <= minor), default=0))
    if not entry:
        return "NONE"
    return entry[1:] if entry.startswith("=") else "offsetof({}, {})".format(*entry.split(".", 1))


def measure(minor: int, free_threaded: int, include: Path) -> Column:
    wanted = [expression(history, minor) for history in FIELDS.values()]
    for since, member in PUBLISHED.values():
        wanted.append(expression({since: "_Py_DebugOffsets." + member}, minor))
    headers = [include / "internal" / f"pycore_{name}.h" for name in HEADERS]
    source = PROBE % (
        "".join(f'#include "{header}"\n' for header in headers if header.exists()),
        "".join(f"show({each});\n" for each in wanted),
    )
    with tempfile.TemporaryDirectory() as folder:
        probe = f"{folder}/probe"
        search = [f"-I{include}", f"-I{include}/internal", f"-I{include}/internal/mimalloc"]
        command = [
            "cc",
            "-w",
            *search,
            *["-DPy_GIL_DISABLED"] * free_threaded,
            "-xc",
            "-",
            "-o",
            probe,
        ]
        subprocess.run(command, input=source, text=True, check=True)
        values = subprocess.check_output([probe], text=True).split()
    return Column(minor, free_threaded, values[: len(FIELDS)], values[len(FIELDS) :])


def row(macro: str, name: str, cells: list[str]) -> str:
    return f"{macro}({name + ',':<{29 - len(macro)}}{','.join(f'{cell:>5}' for cell in cells)})"


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    columns = []
    for python in sys.argv[1:]:
        minor, include = subprocess.check_output([python, "-Ic", ASK], text=True).split(" ", 1)
        for free_threaded in range(2 if int(minor) >= FREE_THREADED_FROM else 1):
            columns.append(measure(int(minor), free_threaded, Path(include.strip())))
    columns.sort()
    print("/* Generated by scripts/cpython_layouts.py. A column for each kind of build. */")
    print("/* clang-format off */")
    print(row("FIELD", "MINOR_VERSION", [str(column.minor) for column in columns]))
    print(row("FIELD", "FREE_THREADED", [str(column.free_threaded) for column in columns]))
    for index, name in enumerate(FIELDS):
        print(row("FIELD", name, [column.values[index] for column in columns]))
    for index, name in enumerate(PUBLISHED):
        print(row("SAID", name, [column.published[index] for column in columns]))


if __name__ == "__main__":
    main()
