"""Threads wait in functions of random shapes, which have random locals."""

import ctypes
import random
import struct
import threading

from truth import record

numbers = random.Random(7)
forever = threading.Lock()
forever.acquire()


def filler():
    return numbers.choice(
        [
            "\n" * numbers.choice([1, 3, 130, 300, 5000]),
            "    x = [" + "a + 1, " * numbers.choice([1, 40, 200]) + "]\n",
            "    x = (" + " " * numbers.choice([1, 90, 400]) + "a,\n\n a)\n",
            "    for x in range(2):\n        if x: continue\n",
            "    try:\n        x = 1 / 0\n    except ZeroDivisionError:\n        pass\n",
        ]
    )


def waiting():
    return numbers.choice(
        [
            "    wait()\n",
            "    print(a,\n" + "\n" * numbers.randrange(200) + " wait(),\n a)\n",
            "    wait(\n" + "\n" * numbers.randrange(200) + " True)\n",
            "    try:\n        a = 2\n    finally:\n        wait()\n",
            "    while a:\n        a -= 1\n    else:\n        wait()\n",
        ]
    )


def text():
    alphabet = numbers.choice(["ab'", 'a"\\\n', "é\x00\x7f\t", "线'\"", "🐍\ud800"])
    return "".join(numbers.choices(alphabet, k=numbers.randrange(6)))


def value(depth=0):
    def several(make):
        return [make() for _ in range(numbers.randrange(3))]

    makers = [
        lambda: numbers.choice([None, True, False, 0, 0.0, -0.0, 1e16, 1e15, 1e-5, float("inf")]),
        lambda: numbers.choice([1, -1]) * numbers.getrandbits(numbers.randrange(1, 120)),
        lambda: struct.unpack("d", struct.pack("Q", numbers.getrandbits(64)))[0],
        lambda: round(numbers.uniform(-1000, 1000), numbers.randrange(5)),
        text,
        lambda: bytes(several(lambda: numbers.getrandbits(8))),
        lambda: bytearray(b"\x00a" * numbers.randrange(3)),
        lambda: several(lambda: value(depth + 1)),
        lambda: tuple(several(lambda: value(depth + 1))),
        lambda: dict(several(lambda: (numbers.choice([text(), 5]), value(depth + 1)))),
        lambda: numbers.choice([set, frozenset])(several(text)),
    ]
    return numbers.choice(makers if depth < 2 else makers[:7])()


def hold(plain, shared, *rest, keyword, **more):
    def inner():
        return shared, forever.acquire()

    deleted = 1
    del deleted
    inner()


def hold_much():
    long, wide, huge, loop = "x" * 10**6, list(range(10**5)), 1 << 10**5, []
    loop.append(loop)
    forever.acquire()
    return long, wide, huge


values = {}
for index in range(60):
    parts = [filler() for _ in range(numbers.randrange(8))]
    parts.insert(numbers.randint(0, len(parts)), waiting())
    scope = {"wait": forever.acquire}
    exec(compile("def shape(a):\n" + "".join(parts), f"shape_{index}.py", "exec"), scope)
    threading.Thread(target=scope["shape"], args=(1,), daemon=True).start()

    plain, shared, rest, keyword = value(), value(), (value(1),), value()
    held = {"plain": plain, "shared": shared, "rest": rest, "keyword": keyword, "more": {}}
    values[f"holder {index}"] = {name: repr(each) for name, each in held.items()}
    threading.Thread(
        None, hold, f"holder {index}", (plain, shared, *rest), {"keyword": keyword}, daemon=True
    ).start()
threading.Thread(target=hold_much, name="much", daemon=True).start()
ctypes.CDLL(None).strlen(record(values=values))
