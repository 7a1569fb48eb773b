"""Runs in gdb, for dereferences.py. At each sampled instruction it pretends that the access raised
SIGBUS, asks for the report, and evaluates the report's names in the live process."""

import json
import os
import re
from pathlib import Path

import gdb

TOKEN = re.compile(r"\.\.\.|\.data\(\)|->|[\w:$]+|\S")
MASK = (1 << 64) - 1


class Unchecked(Exception):
    pass


def is_a(value, *codes):
    return value.type.strip_typedefs().code in codes


def plain(value):
    is_reference = is_a(value, gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF)
    return value.referenced_value() if is_reference else value


def first_pointer(value):
    """The pointer at the start of a smart pointer or a container, or None."""
    value = plain(value)
    if not is_a(value, gdb.TYPE_CODE_STRUCT):
        return value if is_a(value, gdb.TYPE_CODE_PTR, gdb.TYPE_CODE_ARRAY) else None
    fields = value.type.strip_typedefs().fields()
    inner = (first_pointer(value[each]) for each in fields if getattr(each, "bitpos", 1) == 0)
    return next((each for each in inner if each is not None), None)


def pointer(value):
    found = first_pointer(value)
    if found is None:
        raise Unchecked("no pointer within " + str(value.type))
    return found


def load_word(address):
    return int.from_bytes(gdb.selected_inferior().read_memory(address, 8), "little")


def member(value, name):
    value = plain(value)
    if name == "_vptr":
        return gdb.Value(load_word(int(value.address))).cast(gdb.lookup_type("long").pointer())
    return value[name]


class Evaluator:
    """gdb's own parser would call a smart pointer's operators, which are inlined away."""

    def __init__(self, text, block):
        self.tokens, self.block = TOKEN.findall(text)[::-1], block

    def take(self, *wanted):
        return self.tokens.pop() if self.tokens and self.tokens[-1] in wanted else None

    def root(self):
        token = self.tokens.pop()
        if token == "(":
            value = self.expression()
            self.take(")")
            return value
        if token == "-":
            return -self.root()
        if token.isdigit():
            return gdb.Value(int(token))
        if token == "..." or self.tokens[-1:] in (["("], ["<"]):
            raise Unchecked("a call, a template or an index without a name")
        symbol = gdb.lookup_symbol(token, self.block)[0]
        if not symbol:
            raise Unchecked("out of scope")
        if symbol.addr_class == gdb.SYMBOL_LOC_CONST_BYTES:
            raise Unchecked("gdb has only a copy of it")
        return symbol.value(gdb.newest_frame())

    def expression(self):
        if self.take("*"):
            return pointer(self.expression()).dereference()
        if self.take("&"):
            address = plain(self.expression()).address
            if address is None:
                raise Unchecked("not in memory")
            return address
        value = self.root()
        while token := self.take("->", ".", "[", ".data()", "+", "-"):
            if token == "[":
                value = pointer(value)[int(plain(self.expression()))]
                self.take("]")
            elif token == ".data()":
                value = pointer(value)
            elif token in "+-":
                value = gdb.Value(int(value) + int(token + self.tokens.pop()))
            else:
                owner = pointer(value).dereference() if token == "->" else value
                value = member(owner, self.tokens.pop())
        return value


def block_of(report, function):
    """The innermost block, at the pc, of the report's frame in that function."""
    block = gdb.block_for_pc(gdb.newest_frame().pc())
    for frame in report["threads"][0]["frames"]:
        if frame["function"] == function and block:
            return block
        while block and not block.function:
            block = block.superblock
        if not frame["inlined"] or not block:
            break
        block = block.superblock
    raise Unchecked("its function has returned")


def check(report, address):
    named, access = report["crash"]["pointer"], report["crash"]["access"]
    block = block_of(report, named.get("function"))
    value = pointer(Evaluator(named["expression"], block).expression())
    value = value.address if is_a(value, gdb.TYPE_CODE_ARRAY) else value
    if value is None:
        raise Unchecked("not in memory")
    number = int(value) & MASK
    if number != int(named["value"], 16):
        return f"gdb has {number:#x}"
    if "expression" in access and not access.get("virtual"):
        try:
            written = Evaluator(access["expression"], block).expression()
            target = plain(written)
            start = int(target.address)
        except (Unchecked, gdb.error, TypeError):
            return None
        if written is not target and load_word(address) == start:
            return None  # the access was to the reference itself
        if not start <= address < start + max(target.type.sizeof, 8):
            return f"gdb has the target at {start:#x}, not {address:#x}"
    return None


def judge(offset, operand):
    displacement, base, index, scale = operand
    registers = [int(gdb.parse_and_eval("$" + name[1:])) if name else 0 for name in (base, index)]
    address = (int(displacement or "0", 16) + registers[0] + registers[1] * int(scale or 1)) & MASK
    for field, number in ("si_signo", 7), ("si_code", 2), ("_sifields._sigfault.si_addr", address):
        gdb.execute(f"set var $_siginfo.{field} = {number}")
    report = json.loads(gdb.execute("crash-report --format json", to_string=True))
    crash = report["crash"]
    result = {"offset": hex(offset), "access": crash.get("access"), **crash.get("pointer", {})}
    if "expression" not in result:
        return {**result, "verdict": "unnamed", "in": report["threads"][0]["frames"][0]["function"]}
    try:
        why = check(report, address)
    except (Unchecked, gdb.error) as error:
        is_wrong = isinstance(error, gdb.MemoryError) or "no member" in str(error)
        return {**result, "verdict": "contradicted" if is_wrong else "unchecked", "why": str(error)}
    return {**result, "verdict": "contradicted" if why else "confirmed", "why": why}


def run_batch(batch):
    gdb.execute("starti >/dev/null " + ARGUMENTS, to_string=True)
    entry = re.search(r"Entry point: (\w+)", gdb.execute("info files", to_string=True))[1]
    with open(gdb.current_progspace().filename, "rb") as program:
        bias = int(entry, 16) - int.from_bytes(program.read(32)[24:], "little")
    left = {offset + bias: (offset, operand) for offset, operand in batch}
    stops = {pc: gdb.Breakpoint(f"*{pc:#x}", internal=True) for pc in left}
    while left:
        gdb.execute("continue", to_string=True)
        if not gdb.selected_inferior().pid:
            break
        pc = gdb.newest_frame().pc()
        stops.pop(pc).delete()
        yield judge(*left.pop(pc))
    for stop in stops.values():
        stop.delete()


for setting in "confirm off", "print frame-arguments none", "print frame-info location":
    gdb.execute("set " + setting)
gdb.execute("set language c++")
ARGUMENTS = gdb.parameter("args")
JOB = json.loads(Path(os.environ["JOB"]).read_text())
RESULTS = [result for batch in JOB["batches"] for result in run_batch(batch)]
Path(JOB["results"]).write_text(json.dumps(RESULTS))
