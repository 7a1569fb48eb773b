"""A slim core gives the full core's report, here and on other machines, and holds little else."""

import os
import random
import re
import shutil
import stat
import struct
import tempfile
from pathlib import Path

import pytest

import gdbext as api
from gdbext.errors import Error
from gdbext.session import Session
from support import crashpad, minidump, pythons, tracing
from support.cores import crash
from support.corpus import AARCH64_ROOT, NAMES, Case
from support.elfcore import Core
from support.tools import PROGRAMS, functions, gdb, gdbext, report, run, shell

HEAP_SECRET = b"HEAPSEC."
API_KEY = "sk-live-4f9a1c77e0b3d2a65c88"
PASSWORD = "--password=correct-horse-battery"
SECRETS = (HEAP_SECRET, API_KEY.encode(), PASSWORD.encode())
SLIM_NOTE = struct.unpack("<I", b"slim")[0]


def slim(dump, output, *symbols, **options):
    env = options.pop("env", False)
    with Session(symbols, **options) as session, open(output, "wb") as file:
        session.slim(dump, file.fileno(), env=env)
    return output


def unpacked(path):
    plain = path.with_name(f"{path.name}.plain")
    run("zstd", "-qdf", path, "-o", plain)
    return plain


def analyse(dump, *symbols, **options):
    with Session(symbols, **options) as session:
        return session.report(dump)


def findings(found):
    """All but where the modules' files came from."""
    return found._replace(modules=[module[:5] for module in found.modules])


def gdb_frames(output):
    """Each frame's address and function. Arguments may point to memory that is left out."""
    return re.findall(r"^#(\d+) +(0x\w+ in )?([^(\n]+)", output, re.MULTILINE)


@pytest.mark.parametrize("name", NAMES)
def test_report_equals_the_full_cores(corpus, tmp_path, name):
    case = corpus(name)
    symbols = case.symbols[1:]
    cold = slim(case.zst, tmp_path / "cold", *symbols)
    assert analyse(cold, *symbols) == analyse(case.core, *symbols)
    assert slim(case.core, tmp_path / "warm", *symbols).read_bytes() == cold.read_bytes()
    assert cold.stat().st_size < 300_000
    # A customer's machine has no symbols, and may slim what is slim already.
    again = slim(slim(case.core, tmp_path / "bare"), tmp_path / "again")
    assert analyse(again, *symbols) == analyse(case.core, *symbols)


@pytest.mark.parametrize(
    "name",
    ["assert-first", "deadlock", "altstack-reraise", "crash-in-handler", "shared-and-dlopen",
     "gcore-snapshot", "i386-assert", "non-pie-thread", "uncaught-exception", "coroutine-sigbus"],
)  # fmt: skip
def test_plain_gdb_has_the_same_backtraces(corpus, tmp_path, name):
    case = corpus(name)

    def backtraces(core):
        done = run(
            "gdb", "-nx", "-batch", "-ex", "thread apply all bt", "app", core, cwd=case.folder
        )
        return gdb_frames(done.stdout), done.stderr

    frames, complaints = backtraces(unpacked(slim(case.core, tmp_path / "slim")))
    expected, expected_complaints = backtraces(case.core)
    assert frames == expected
    assert len(frames) > 3
    # On i386 gcore saves no thread pointers, so the list that libthread_db walks is not found.
    if name != "i386-assert":
        assert set(complaints.splitlines()) <= set(expected_complaints.splitlines())


@pytest.mark.parametrize("name", ["uncaught-exception", "non-pie-thread"])
def test_eu_stack_has_the_same_backtraces(corpus, tmp_path, name):
    case = corpus(name)

    def backtraces(core):
        return run("eu-stack", "-qe", "app", "--core", core, cwd=case.folder).stdout

    assert backtraces(unpacked(slim(case.core, tmp_path / "slim"))) == backtraces(case.core)


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("uncaught-exception", "g++ -O2 -static"),
        ("uncaught-exception", "g++ -O2 -m32 -idirafter /usr/include/x86_64-linux-gnu"),
        ("assert-first", "gcc -O2 -static"),
        ("tail-calls-sigfpe", "gcc -O2"),
        ("shared-and-dlopen", "gcc -O2"),
        ("altstack-reraise", "musl-gcc -O2 -Wl,--build-id"),
        ("rust-panic", None),
    ],
)
def test_customer_has_only_the_stripped_program(tmp_path, name, flags):
    def edit(command):
        is_compiler = flags and re.match(r"(gcc|g\+\+) ", command)
        return flags + re.sub(r"^\S+| -O\d", "", command) if is_compiler else command

    case = Case(name, tmp_path / "case", edit)
    shell("mkdir ../store; cp app ../store; strip app", case.folder)
    found = analyse(slim(case.core, tmp_path / "slim"), tmp_path / "store")
    assert found == analyse(case.core, tmp_path / "store")
    assert case.truth.get("message", "") in (found.crash.message or "")


@pytest.mark.parametrize("link", ["-lglog", "-l:libglog.a -l:libgflags.a -lunwind"])
def test_failed_check_of_a_stripped_program(tmp_path, link):
    source = PROGRAMS / "triage" / "checks.cc"
    shell(f"mkdir store; g++ -g -O2 {source} {link} -o store/app; strip store/app -o app", tmp_path)
    core = crash(tmp_path, "./app", 1)
    found = analyse(slim(core, tmp_path / "slim"), tmp_path / "store")
    assert found == analyse(core, tmp_path / "store")
    assert found.crash.message.startswith("Check failed: seats != 1")


@pytest.mark.parametrize("name", ["uncaught-exception", "altstack-reraise", "assert-first"])
def test_aarch64_without_its_libraries(tmp_path, name):
    def edit(command):
        return re.sub(
            r"^(gcc|g\+\+) ", r"aarch64-linux-gnu-\1 -mbranch-protection=standard ", command
        )

    qemu = ("qemu-aarch64", "-cpu", "max,pauth-impdef=on", "-L", AARCH64_ROOT)
    case = Case(name, tmp_path / "case", edit, qemu)
    small = slim(case.core, case.folder / "slim", sysroot=AARCH64_ROOT)
    full = analyse(case.core, sysroot=AARCH64_ROOT)
    assert analyse(small, sysroot=AARCH64_ROOT) == full
    elsewhere = analyse(small)
    assert (elsewhere.crash, elsewhere.threads) == (full.crash, full.threads)


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    app = tmp_path_factory.mktemp("slim") / "app"
    run("g++", "-g", "-O2", "-pthread", PROGRAMS / "slim" / "secrets.cc", "-o", app)
    return app


def crash_with_secrets(folder, program, how, **env):
    return crash(folder, program, how, PASSWORD, env={"API_KEY": API_KEY, **env})


def check_no_secret_in(small):
    content = unpacked(small).read_bytes()
    pieces = [secret[i : i + 8] for secret in SECRETS for i in range(len(secret) - 7)]
    assert not [piece for piece in pieces if piece in content]
    process = api.report(small, env=True).process
    assert not any(process.environment) and not any(process.command_line)


@pytest.mark.parametrize("how", ["fault", "throw", "assert", "coroutine", "smashed-coroutine"])
def test_no_secret_travels(tmp_path, program, how):
    core = crash_with_secrets(tmp_path, program, how)
    small = slim(core, tmp_path / "slim")
    assert analyse(small) == analyse(core)
    assert all(secret in core.read_bytes() for secret in SECRETS)
    check_no_secret_in(small)


def test_env_keeps_the_environment_and_command_line(tmp_path, program):
    core = crash_with_secrets(tmp_path, program, "fault")
    gdbext("slim", core, "--env", "-o", tmp_path / "slim")
    found = report("--env", tmp_path / "slim")
    assert found == report("--env", core)
    assert API_KEY in str(found) and PASSWORD in str(found)
    assert HEAP_SECRET not in unpacked(tmp_path / "slim").read_bytes()


def with_another_build_id(library, folder):
    """A copy that no store, cache or debug package on this machine matches."""
    old = bytes.fromhex(api.build_id(library))
    copy = folder / Path(library).name
    copy.write_bytes(Path(library).read_bytes().replace(old, old[::-1]))
    return copy


@pytest.fixture(scope="module", params=["throw", "assert"])
def foreign(request, tmp_path_factory, program):
    """The full report and the slim core of a crash on libraries that have since moved away."""
    folder = tmp_path_factory.mktemp("foreign")
    (folder / "lib").mkdir()
    for name in ("libc.so.6", "libstdc++.so.6", "libgcc_s.so.1"):
        with_another_build_id(run("g++", f"-print-file-name={name}").stdout.strip(), folder / "lib")
    core = crash_with_secrets(folder, program, request.param, LD_LIBRARY_PATH=str(folder / "lib"))
    full = analyse(core)
    slim(core, folder / "slim")
    (folder / "lib").rename(folder / "moved")
    return folder, full


def source_of_libc(found):
    return next(module.source for module in found.modules if module.name == "libc.so.6")


def test_report_on_a_machine_that_lacks_the_libc(foreign, tmp_path):
    folder, full = foreign
    found = analyse(folder / "slim")
    assert findings(found) == findings(full)
    assert source_of_libc(found) == "the dump"
    assert analyse(folder / "core").threads != full.threads
    assert findings(analyse(slim(folder / "slim", tmp_path / "again"))) == findings(full)


def test_gdb_on_a_machine_that_lacks_the_libc(foreign, any_gdb):
    folder, _ = foreign

    def frames(*load):
        command = " ".join(map(str, ("crash-load", *load)))
        output = gdb(command, "echo MARK\\n", "thread apply all bt", program=any_gdb).stdout
        return [frame[:2] for frame in gdb_frames(output.partition("MARK")[2])], output

    carried, output = frames(folder / "slim")
    assert carried == frames("--symbols", folder / "moved", folder / "core")[0]
    assert " in abort " in output and " in main " in output


def test_real_file_beats_what_is_carried_which_serves_no_other_dump(foreign, tmp_path):
    folder, full = foreign
    forged = unpacked(folder / "slim").read_bytes().replace(b"\0abort\0", b"\0forge\0")
    (tmp_path / "forged").write_bytes(forged)
    with Session() as session:
        alone = session.report(folder / "core")
        assert "forge" in [
            f.function for f in session.report(tmp_path / "forged").threads[0].frames
        ]
        assert session.report(folder / "slim").threads == full.threads
        assert session.report(folder / "core") == alone
    found = analyse(tmp_path / "forged", folder / "moved")
    assert found.threads == full.threads
    assert source_of_libc(found) == str(folder / "moved" / "libc.so.6")
    cached = Path(os.environ["XDG_CACHE_HOME"]).rglob("*")
    assert not [file for file in cached if file.is_file() and b"forge" in file.read_bytes()]


@pytest.mark.parametrize("name", ["assert-first", "double-free", "deadlock", "musl-abort"])
def test_lines_and_inlined_frames_of_system_libraries_travel(corpus, tmp_path, name):
    """libc6-dbg is here, but the forged build IDs match nothing."""
    case = corpus(name)
    full = analyse(case.core)
    image = unpacked(slim(case.core, tmp_path / "slim")).read_bytes()
    for module in full.modules:
        if module.build_id and module.name.startswith("libc."):
            build_id = bytes.fromhex(module.build_id)
            image = image.replace(build_id, build_id[::-1])
    (tmp_path / "foreign").write_bytes(image)
    found = analyse(tmp_path / "foreign", case.folder, recorded_paths=False)
    assert (found.crash, found.threads, found.complete) == (full.crash, full.threads, True)
    assert found.fingerprint.id == full.fingerprint.id


def test_damage_is_reported_or_survived(foreign, tmp_path):
    plain = unpacked(foreign[0] / "slim")
    image = plain.read_bytes()
    note = next(note for kind, note in Core(plain).notes if kind == SLIM_NOTE)
    start = image.index(note) + 20
    damaged = tmp_path / "damaged"
    damaged.write_bytes(image[:start] + b"\2" + image[start + 1 :])
    assert "version 2" in gdbext("report", damaged, status=1).stderr
    chance, outcomes = random.Random(9), set()
    with Session() as session, tempfile.TemporaryFile() as output:
        for _ in range(150):
            changed = bytearray(image)
            for _ in range(chance.choice([1, 8, 64])):
                changed[start + chance.randrange(len(note) - 20)] = chance.choice([0, 1, 127, 255])
            damaged.write_bytes(changed)
            try:
                outcomes.add(session.report(damaged).crash.signal)
                session.slim(damaged, output.fileno())
            except Error:
                outcomes.add("error")
    assert outcomes == {"SIGABRT", "error"}


def test_calls_of_every_thread_travel(tmp_path):
    app = tmp_path / "app"
    flags = ("-g", "-O2", "-pthread", "-finstrument-functions")
    run("g++", *flags, PROGRAMS / "slim" / "secrets.cc", "-o", app)
    core = crash_with_secrets(tmp_path, app, "fault", **tracing.PRELOAD)
    small = slim(core, tmp_path / "slim")
    assert tracing.calls(small) == tracing.calls(core)
    assert report(small) == report(core)


@pytest.mark.parametrize("build", [pythons.DEBIAN, "3.9", "3.12", "3.14t"])
def test_python_frames_travel_and_variables_do_not(tmp_path, build):
    core = pythons.crash_script(
        tmp_path, build, PROGRAMS / "slim" / "secrets.py", env={"API_KEY": API_KEY}
    )
    small, full = slim(core, tmp_path / "slim"), analyse(core)
    assert analyse(small) == full
    assert [frame.function for frame in full.threads[0].python.frames][-2:] == ["pay", "<module>"]
    elsewhere = analyse(small, recorded_paths=False)
    assert [thread.python for thread in elsewhere.threads] == [t.python for t in full.threads]
    assert elsewhere.fingerprint.id == full.fingerprint.id
    assert HEAP_SECRET in core.read_bytes()
    check_no_secret_in(small)
    assert small.stat().st_size < 200_000
    core.unlink()


def test_core_of_the_crash_handler(tmp_path, program):
    environment = {"GDBEXT_DUMP_DIR": tmp_path / "dumps", "API_KEY": API_KEY}
    gdbext("run", "--", program, "throw", env=environment, cwd=tmp_path, status=None)
    (core,) = (tmp_path / "dumps").iterdir()
    found = analyse(slim(core, tmp_path / "slim"))
    assert found == analyse(core)
    assert "sku 7731" in found.crash.message


@pytest.mark.parametrize("how", ["fault", "throw", "assert", "smashed-coroutine", "by lldb"])
def test_minidump(tmp_path, program, how):
    if how == "by lldb":
        dump = minidump.by_lldb(tmp_path, program, "fault", PASSWORD, env=[f"API_KEY={API_KEY}"])
    else:
        dump = crashpad.crash(tmp_path / "db", program, how, PASSWORD, env={"API_KEY": API_KEY})
    small, full = slim(dump, tmp_path / "slim"), analyse(dump)
    assert analyse(small) == full
    assert analyse(slim(small, tmp_path / "again")) == full
    elsewhere = analyse(small, program, recorded_paths=False)
    assert (elsewhere.crash, elsewhere.fingerprint) == (full.crash, full.fingerprint)
    assert (HEAP_SECRET if "coroutine" in how else API_KEY.encode()) in dump.read_bytes()
    check_no_secret_in(small)
    with_env = slim(dump, tmp_path / "with-env", env=True)
    assert api.report(with_env, env=True).process == api.report(dump, env=True).process
    if how != "smashed-coroutine":
        assert " main (" in gdb("bt", arguments=(program, unpacked(small))).stdout
        assert " pause ()" in gdb(f"crash-load {small}", "thread apply all bt").stdout.replace(
            "__libc_", ""
        )


def test_command(corpus, tmp_path):
    case, output = corpus("plain-o0"), tmp_path / "slim"
    done = gdbext("slim", case.zst, "-o", output)
    assert done.stdout + done.stderr == ""
    assert stat.S_IMODE(output.stat().st_mode) == 0o600
    assert gdbext("slim", "-", "-o", "-", input=case.zst.read_bytes()).stdout == output.read_bytes()
    assert "main" in functions(report(output)["threads"][0])
    assert "CORE (Core file)" in run("readelf", "-hlnW", unpacked(output)).stdout
    cut = gdbext("slim", corpus("truncated-core").core, "-o", output, status=3)
    assert "cut short" in cut.stderr
    assert not report(output)["complete"]


def test_failure_leaves_all_files_as_they_were(corpus, tmp_path):
    core, output = shutil.copy(corpus("plain-o0").zst, tmp_path), tmp_path / "out"
    output.write_text("earlier")
    (tmp_path / "link").symlink_to(core)
    gdbext("report", "--format", "json", core, "-o", tmp_path / "saved.json")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    assert "is an input too" in gdbext("slim", core, "-o", tmp_path / "link", status=2).stderr
    assert "no memory" in gdbext("slim", tmp_path / "saved.json", "-o", output, status=1).stderr
    assert "not a core" in gdbext("slim", "/bin/sh", "-o", output, status=1).stderr
    assert "cannot write" in gdbext("slim", core, "-o", tmp_path / "no" / "x", status=1).stderr
    assert "No space" in gdbext("slim", core, "-o", "/dev/full", status=1).stderr
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before
