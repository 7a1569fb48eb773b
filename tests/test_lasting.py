"""The engine lives in the user's gdb, so it may neither leak nor race."""

import gzip
import json
import shutil
import sys
import sysconfig

import pytest

from gdbext.paths import PACKAGE
from support import crashpad, logs, pythons
from support.corpus import Case
from support.elfcore import Core, Load
from support.fuzzing import apport_report
from support.sanitized import FLAGS, THREADS, link_with_engine
from support.servers import debuginfod
from support.tools import PROGRAMS, ROOT, gdb, gdbext, run


def test_a_thousand_reports_in_one_gdb_leak_nothing(corpus, tmp_path):
    case = corpus("inline-o2")
    image = Core(case.core).write(tmp_path / "whole").read_bytes()
    log = logs.log_of(case.folder / "app", env=logs.handler_environment()).encode()
    python = pythons.crash_script(tmp_path, pythons.DEBIAN, "everything.py", stack_kib=512)
    gdbext("slim", python, "-o", tmp_path / "python")
    good = {
        "cut": image[: len(image) // 2],
        "apport": apport_report(gzip.compress(image)),
        "minidump": crashpad.crash(tmp_path / "database", case.folder / "app").read_bytes(),
        "log": log,
        "saved": gdbext("report", "--format", "json", case.core).stdout.encode(),
    }
    bad = {
        "empty": b"",
        "text": gzip.compress(b"no crash\n"),
        "header": image[:300],
        "packed": case.zst.read_bytes()[:200],
        "bad-apport": apport_report(b""),
        "bad-minidump": good["minidump"][:200],
        "bad-saved": good["saved"][:200],
    }
    for name, content in {**good, **bad}.items():
        (tmp_path / name).write_bytes(content)
    lines = [*good, *bad, "missing", ".", "python", "whole --format json --env", str(case.zst)]
    lines += [str(corpus(name).zst) for name in ("uncaught-exception", "binary-gone", "dwz")]
    (tmp_path / "arguments").write_text("\n".join(lines))
    exact = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}  # or freed blocks count as used
    gdb(f"source {PROGRAMS}/damage/many_reports.py", cwd=tmp_path, env=exact, status=1, timeout=600)
    growth = json.loads((tmp_path / "result").read_text())
    assert growth["failures"] == 1000 // len(lines) * (len(bad) + 2)
    assert (growth["descriptors"], growth["mapped files"]) == (0, 0)
    # The least leak, in only one kind of report, would exceed these.
    assert growth["objects"] < 1000 // len(lines)
    assert growth["bytes"] < 1000 // len(lines) * 32


@pytest.mark.slow
def test_threads_do_not_race(corpus, tmp_path):
    package = shutil.copytree(PACKAGE, tmp_path / "sanitized" / "gdbext")
    (module,) = package.glob("_native*.so")
    compiler = (*THREADS, "-fPIC", "-shared", "-isystem", sysconfig.get_paths()["include"])
    binding = sorted(ROOT.glob("csrc/binding/*.c"))
    shutil.copy(link_with_engine(tmp_path / "objects" / "module", binding, compiler), module)
    sources = [
        *ROOT.glob("csrc/fetcher/*.c"),
        *ROOT.glob("csrc/base/*.c"),
        ROOT / "csrc/io/files.c",
    ]
    sources.append(PROGRAMS / "damage" / "exit_at_once.c")
    run(*THREADS, *FLAGS, *sources, "-ldebuginfod", "-o", package / "lib" / "gdbext-fetch")

    # Only the server has this program. libc's sections are compressed, and inflated side by side.
    served = Case("shared-and-dlopen", tmp_path / "case")
    dumps = [shutil.copy(served.zst, tmp_path / "served"), corpus("uncaught-exception").zst]
    served.folder.rename(tmp_path / "store")
    # A Python with a large heap of pointers is spilled to disk while it is decoded.
    core = Core(pythons.crash_script(tmp_path, pythons.DEBIAN, "everything.py", stack_kib=512))
    core.loads.insert(0, Load(1 << 40, 48 << 20, 6, (1 << 40).to_bytes(8, "little") * (6 << 20)))
    core.loads.insert(0, Load(1 << 39, 8 << 20, 6, bytes(8 << 20)))  # hashed on another thread
    run("zstd", "-q1", "--rm", core.write(tmp_path / "python"))
    # Frames are decoded side by side.
    run("sh", "-c", "zstd -qdc python.zst | pzstd -q1 > frames.zst", cwd=tmp_path)
    dumps += [tmp_path / "frames.zst", tmp_path / "python.zst"]

    settings = {
        "LD_PRELOAD": run("gcc", "-print-file-name=libtsan.so").stdout.strip(),
        "TSAN_OPTIONS": "halt_on_error=1",
        "PYTHONPATH": package.parent,
    }
    script = (sys.executable, PROGRAMS / "damage" / "side_by_side.py", tmp_path / "store", *dumps)
    with debuginfod(tmp_path / "store") as url:
        done = run(*script, env={**settings, "DEBUGINFOD_URLS": url})
    assert "ThreadSanitizer" not in done.stderr
    sessions, triage = done.stdout.split("\n", 1)
    *found, files = sessions.split()
    assert found == [str(module), "True", "True", "True", "True"]
    assert int(files) >= 3
    assert (len(json.loads(triage)["groups"]), json.loads(triage)["failed"]) == (3, [])
