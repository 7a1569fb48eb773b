"""Each crash that is sent is counted or listed as failed, with its context and no secrets."""

import copy
import gzip
import io
import json
import random
import re
import struct
import sys
import tarfile
import time
import uuid

import msgpack
import pytest
import zstandard
from werkzeug.datastructures import FileStorage
from werkzeug.test import encode_multipart

from gdbext import build_id
from gdbext.collector import intake, packings
from gdbext.collector.context_fields import moment
from gdbext.collector.settings import Settings
from gdbext.collector.web import sentry
from support import crashpad
from support.archives import zip_of
from support.collector import Collector, Shop, slim_core, system_libc
from support.sample_logs import SAMPLES
from support.servers import wait_until
from support.tools import NO_CORE, gdbext, report, run

SECRET, ARGUMENT = b"correct-horse-battery", b"--password=staple-staple"
NOON = 1_700_049_600  # 2023-11-15T12:00:00Z


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return Shop(tmp_path_factory.mktemp("shop"))


@pytest.fixture(scope="module")
def collector(tmp_path_factory, shop):
    with Collector(tmp_path_factory.mktemp("site") / "data", "--keep", 100) as collector:
        collector.publish(shop.program, system_libc())
        yield collector


@pytest.fixture(scope="module")
def minidump(tmp_path_factory, shop):
    database, env = tmp_path_factory.mktemp("crashpad") / "db", {"DB_PASSWORD": SECRET.decode()}
    said = {"ver": "7.0", "channel": "beta"}
    argv = (shop.shipped, "total", ARGUMENT.decode())
    content = crashpad.crash(database, *argv, env=env, annotations=said).read_bytes()
    assert SECRET in content and ARGUMENT in content
    return content


def unique(content):
    return content + uuid.uuid4().bytes


def has_secrets(content):
    return any(secret[2:-2] in content for secret in (SECRET, ARGUMENT))


def stored(content):
    """What intake keeps of an upload, unpacked."""
    dump = intake.recognise(io.BytesIO(content), Settings())
    return packings.unpacked(dump.file).read() if dump else b""


def event_of(core, program, folder):
    """What sentry-native's in-process backend would send for the crash in a core."""
    (folder / "core").write_bytes(core)
    truth = report(folder / "core", "--symbols", program.parent)
    images = [
        {
            "type": "elf",
            "code_file": module["path"],
            "code_id": module["build_id"],
            "image_addr": module["start"],
            "image_size": int(module["end"], 16) - int(module["start"], 16),
        }
        for module in truth["modules"]
    ]
    real = (
        f for f in truth["threads"][0]["frames"] if not f["inlined"] and f["trust"] != "tail-call"
    )
    frames = [{"instruction_addr": frame["pc"]} for frame in real][::-1]
    name = truth["crash"]["signal"]
    mechanism = {"handled": False, "meta": {"signal": {"number": {"SIGABRT": 6}.get(name, 11)}}}
    exception = {"type": name, "mechanism": mechanism, "stacktrace": {"frames": frames}}
    return {
        "level": "fatal",
        "exception": {"values": [exception]},
        "debug_meta": {"images": images},
    }


@pytest.fixture(scope="module")
def event(tmp_path_factory, shop):
    return event_of(shop.core("total"), shop.program, tmp_path_factory.mktemp("event"))


def envelope(event, *attachments, id=None):
    """Each attachment is its header and its content."""
    items = [({"type": "event"}, event if isinstance(event, bytes) else json.dumps(event).encode())]
    items += [({"type": "attachment", **header}, content) for header, content in attachments]
    lines = [json.dumps({"event_id": id} if id else {}).encode()]
    for header, content in items:
        lines += (json.dumps({**header, "length": len(content)}).encode(), content)
    return b"\n".join(lines)


def fate_of(collector, event, *attachments):
    """By the id that the SDK made up."""
    id = str(uuid.uuid4())
    reply = collector.ask(
        "POST", "/api/1/envelope/", "upload", envelope(event, *attachments, id=id)
    )
    assert reply.json == {"id": id}
    return collector.fate(id)


def test_a_minidump_is_blanked_and_gives_the_same_report(collector, shop, minidump, tmp_path):
    for pack in (bytes, gzip.compress):
        fate = collector.upload(pack(unique(minidump)))
        download = collector.get(f"/{fate['dump']}").body
        assert not has_secrets(packings.unpacked(io.BytesIO(download)).read())
    assert (fate["release"], fate["tags"]) == ("7.0", {"channel": "beta"})
    assert fate["machine"] and fate["crashed"] == struct.unpack_from("<I", minidump, 20)[0]
    for name, content in (("before", minidump), ("after", download)):
        (tmp_path / name).write_bytes(content)
    options = ("--symbols", shop.program.parent)
    assert report(tmp_path / "after", *options) == report(tmp_path / "before", *options)


def test_a_damaged_minidump_is_blanked_too(minidump):
    auxv = minidump.rindex(struct.pack("<3Q", 6, 4096, 17))
    smashed = minidump[: auxv - 200] + b"A" * 600 + minidump[auxv + 400 :]
    for damaged in (smashed, minidump[: minidump.rindex(SECRET) + len(SECRET)]):
        assert has_secrets(damaged) and not has_secrets(stored(damaged))
    for directory in (0xFFFF_FFF0, 32 + 1):
        assert not has_secrets(stored(minidump[:12] + struct.pack("<I", directory) + minidump[16:]))
    chance = random.Random(21)
    for _ in range(150):
        damaged = bytearray(minidump)
        for _ in range(8):
            damaged[chance.randrange(4, 2000)] = chance.choice((0, 1, 0x7F, 0xFF))
        assert len(stored(bytes(damaged))) == len(minidump)


def test_sentry_natives_form_gives_the_context(collector, minidump):
    id, installation = str(uuid.uuid4()), str(uuid.uuid4())
    scope = {"event_id": id, "release": "shop@8", "environment": "staging", "tags": {"gpu": "none"}}
    crumbs = [msgpack.packb({"timestamp": NOON + n, "message": str(n)}) for n in range(4)]
    files = {
        "__sentry-event": msgpack.packb({**scope, "timestamp": "2023-11-15T12:00:05.25Z"}),
        "__sentry-breadcrumb1": crumbs[2] + crumbs[3][:-1],
        "__sentry-breadcrumb2": crumbs[0] + crumbs[1],
        "app.log": b"started\n",
        "upload_file_minidump": unique(minidump),
    }
    fields = {"guid": installation, "prod": "shop", "sentry[user][email]": "a@example.com"}
    parts = {name: FileStorage(io.BytesIO(content), name) for name, content in files.items()}
    boundary, body = encode_multipart({**fields, **parts})
    kind = {"Content-Type": f"multipart/form-data; boundary={boundary}"}
    printed = collector.ask("POST", "/api/1/minidump/", "upload", body, kind).text
    fate = collector.fate(id)
    assert collector.fate(printed) == fate
    assert (fate["release"], fate["environment"]) == ("shop@8", "staging")
    assert (fate["crashed"], fate["user"]) == (NOON + 5.25, {"email": "a@example.com"})
    assert fate["tags"] == {"gpu": "none", "prod": "shop", "channel": "beta"}
    assert [each["message"] for each in fate["breadcrumbs"]] == ["0", "1", "2"]
    assert collector.get("/" + fate["attachments"][0]["path"]).body == b"started\n"
    assert fate["machine"] and installation not in json.dumps(fate)


SDK = """
import sys, sentry_sdk
sentry_sdk.init(sys.argv[1], release="shop@9", environment="test", server_name="till-17")
sentry_sdk.set_tag("region", "eu")
sentry_sdk.set_user({"id": 7, "ip_address": "192.0.2.1"})
sentry_sdk.add_breadcrumb(category="cart", message="added", data={"sku": 4})
sentry_sdk.get_isolation_scope().add_attachment(bytes=bytes(21 << 20), filename="huge.bin")
sentry_sdk.get_isolation_scope().add_attachment(path=sys.argv[2])
print(sentry_sdk.capture_event({"level": "fatal"}))
sentry_sdk.flush(30)
"""


def test_a_sentry_sdk_gives_the_context(collector, minidump, tmp_path):
    (tmp_path / "crash.dmp").write_bytes(unique(minidump))
    dsn = collector.url.replace("//", f"//{collector.tokens['upload']}@") + "/1"
    printed = run(sys.executable, "-c", SDK, dsn, tmp_path / "crash.dmp", env={"no_proxy": "*"})
    fate = collector.fate(printed.stdout.strip())
    assert (fate["state"], fate["release"], fate["environment"]) == ("grouped", "shop@9", "test")
    assert (fate["tags"]["region"], fate["user"]) == ("eu", {"id": "7"})
    assert (fate["breadcrumbs"][-1]["message"], fate["breadcrumbs"][-1]["data"]) == (
        "added",
        {"sku": "4"},
    )
    assert fate["attachments"] == [{"name": "huge.bin", "size": 21 << 20, "path": None}]
    assert fate["machine"] and "till-17" not in json.dumps(fate)


def test_the_uploader_gives_the_context(collector, shop, tmp_path):
    def upload(*options):
        (tmp_path / "core").write_bytes(slim_core(shop.shipped, "total"))
        run("touch", "-d", f"@{NOON}", tmp_path / "core")
        token = {"GDBEXT_TOKEN": collector.tokens["upload"]}
        done = gdbext("upload", collector.url, tmp_path / "core", *options, env=token)
        return collector.fate(done.stdout.split()[0])

    fate = upload("--tag", "url=/a?b=c&d", "--tag=environment=staging", "--tag", "user=7")
    assert (fate["crashed"], fate["environment"], fate["user"]) == (NOON, "staging", {"id": "7"})
    assert fate["tags"] == {"url": "/a?b=c&d"}
    assert fate["machine"] and upload()["machine"] == fate["machine"]
    assert "write KEY=VALUE" in gdbext("upload", collector.url, "--tag", "a", status=2).stderr


def _in_thread(event, exception):
    crashed = {"id": 7, "crashed": True, "stacktrace": exception.pop("stacktrace")}
    event["threads"] = {"values": [{"id": 6, "stacktrace": {"frames": [{}]}}, crashed]}


def _in_named_thread(event, exception):
    event["threads"] = [{"id": 6}, {"id": "7", "stacktrace": exception.pop("stacktrace")}]
    exception["thread_id"] = 7


def _relative(event, exception):
    start = int(event["debug_meta"]["images"][0]["image_addr"], 16)
    frame = exception["stacktrace"]["frames"][-1]
    frame.update(addr_mode="rel:0", instruction_addr=int(frame["instruction_addr"], 16) - start)


def _by_debug_id(event, _exception=None):
    for image in event["debug_meta"]["images"]:
        image["debug_id"] = str(uuid.UUID(bytes_le=bytes.fromhex(image.pop("code_id"))[:16]))


def _without(field):
    return lambda event, _: [image.pop(field) for image in event["debug_meta"]["images"]]


@pytest.mark.parametrize(
    "reshape",
    [
        lambda event, exception: event.update(exception=[exception]),
        lambda event, exception: event["exception"]["values"].append({"type": "Wrapper"}),
        lambda event, exception: exception.pop("mechanism"),
        lambda event, exception: exception.pop("type"),
        lambda event, exception: event.update(stacktrace=exception.pop("stacktrace")),
        lambda event, exception: event.update(extra={"padding": "x" * (2 << 20)}),
        lambda event, exception: event["debug_meta"]["images"].append({"type": "proguard"}),
        *(_in_thread, _in_named_thread, _relative, _by_debug_id),
        *(_without("code_file"), _without("image_size")),
    ],
)
def test_each_ordinary_shape_of_event_is_grouped(collector, event, reshape):
    other = copy.deepcopy(event)
    reshape(other, other["exception"]["values"][0])
    fate = fate_of(collector, other)
    assert fate["state"] == "grouped", fate
    assert collector.groups(f"q={fate['bug']}")[0]["title"].endswith(" in cart_total")
    # An event has no fault address, so its site must not claim that the pointer was wild.
    sites = collector.get(f"/api/bugs/{fate['bug']}").json["sites"]
    assert "wild" not in [each["site"].get("fault") for each in sites]


def test_an_event_that_cannot_be_analysed_is_listed_as_failed(collector, event):
    unhandled = {"type": "KeyError", "value": "sku", "mechanism": {"handled": False}}
    no_addresses = {"type": "SIGSEGV", "stacktrace": {"frames": [{"function": "main"}]}}
    broken = ({"attachment_type": "event.minidump", "filename": "a.dmp"}, b"oops")
    for sent, reason in (
        ([{"exception": {"values": [unhandled]}}], "(KeyError: sku), but it names no signal"),
        ([{"exception": [{"type": "SIGBUS"}]}], "it has no stack"),
        ([{"exception": [no_addresses]}], "its stack has no addresses"),
        ([b'{"level": "fat'], "not a JSON object"),
        ([{}, broken], "a.dmp is not a Linux dump"),
    ):
        fate = fate_of(collector, *sent)
        assert fate["state"] == "failed" and reason in fate["error"]
    assert fate_of(collector, event, broken)["state"] == "grouped"
    reply = collector.ask("POST", "/api/1/store/", "upload", json.dumps(event).encode())
    assert collector.fate(reply.json["id"])["state"] == "grouped"


def test_no_value_in_an_event_loses_its_crash(event):
    def places(value):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            if isinstance(value[key], (dict, list)):
                yield from places(value[key])

    crumb = {"timestamp": NOON, "message": "a", "data": {"a": 1}}
    rich = {
        **event,
        "tags": [["a", "b"]],
        "breadcrumbs": [crumb],
        "timestamp": 1,
        "user": {"id": 1},
    }
    chance = random.Random(3)
    for _ in range(400):
        other = copy.deepcopy(rich)
        for holder, key in chance.sample(list(places(other)), 3):
            holder[key] = chance.choice(
                (None, [], {}, [[]], "", "\ud800\0", -1, 1e400, 10**400, True)
            )
        other["level"] = "fatal"
        assert len(sentry.read_envelope(io.BytesIO(envelope(other)), Settings())[1]) == 1


THROWER = (
    '#include <stdexcept>\nvoid price() { throw std::out_of_range("x"); }\nint main() { price(); }'
)


def test_a_debug_id_gets_symbols_and_a_release_that_come_later(collector, tmp_path):
    """libstdc++ is not published, so only the program's call shows the exception."""
    (tmp_path / "app.cc").write_text(THROWER)
    run("g++", "-g", "app.cc", "-o", "app", cwd=tmp_path)
    event = event_of(slim_core(tmp_path / "app"), tmp_path / "app", tmp_path)
    _by_debug_id(event)
    before = fate_of(collector, event)
    assert build_id(tmp_path / "app")[:32] in collector.get("/symbols").text
    collector.publish(tmp_path / "app", "--release", "app@2", "--commit", "9f2c41d")
    after = collector.fate(before["id"])
    assert (before["release"], after["release"], after["commit"]) == (None, "app@2", "9f2c41d")
    assert collector.groups(f"q={after['bug']}")[0]["title"] == "uncaught-exception in price"


def crash_log(program, *bugs):
    command = ("sh", "-c", 'ulimit -c 0; exec gdbext run --report-timeout 0 -- "$@"', "sh", program)
    return [run(*command, bug, status=None).stderr for bug in bugs]


def test_each_crash_of_a_log_is_counted_also_when_symbols_come_later(collector, tmp_path):
    late = Shop(tmp_path, "-O0 -Dcart_total=basket_total")
    total, pay, again, cut = crash_log(late.shipped, "total", "pay", "total", "pay")
    pay = re.sub(r"time=\d+-\d+-\d+", "time=2021-06-01", pay)
    log = f"{total}started\n{pay}{again}{cut.strip().splitlines()[0]}\n".encode()
    before = collector.metrics()["gdbext_stored_dump_bytes"]
    for _ in range(2):
        collector.ask("POST", "/api/dumps?name=app.log&version=log-1", "upload", log)
    assert sorted(each["versions"]["log-1"] for each in collector.groups("version=log-1")) == [1, 2]
    assert collector.metrics()["gdbext_stored_dump_bytes"] == before + len(log)
    collector.publish(late.program)
    assert [each["count"] for each in collector.groups("q=basket_total")] == [2]
    listed = collector.get("/api/crashes?limit=200").json["crashes"]
    (second,) = (each for each in listed if time.gmtime(each["crashed"]).tm_year == 2021)
    assert collector.fate(second["id"])["name"] == "app.log (crash 2)"
    assert collector.get(f"/dumps/{second['id']}").body == log
    failed = collector.get("/api/groups").json["failed"]
    assert any("holds 4 crashes, but only 3 could be read" in each["error"] for each in failed)


def test_a_log_that_has_grown_counts_only_its_new_crashes(collector, tmp_path):
    grown = Shop(tmp_path, "-O0 -Dcart_total=grown_total")
    collector.publish(grown.program)
    first, second, third = crash_log(grown.shipped, "total", "total", "total")

    def send(log, machine="a", pack=bytes):
        path = f"/api/dumps?machine={machine}"
        id = collector.ask("POST", path, "upload", pack(log.encode())).json["id"]
        assert collector.fate(id)["state"] == "grouped"
        return [each["count"] for each in collector.groups("q=grown_total")]

    assert send(first) == [1]
    for _ in range(2):
        assert send(first + "started\n") == [1]
    assert send(first + "started\n" + second, pack=zstandard.compress) == [2]
    assert send(first + "started\n" + second + third) == [3]
    assert send(first + "started\n" + second, machine="b") == [5]


def test_a_log_of_another_runtime_is_taken(collector):
    script = "import ctypes; ctypes.string_at(0)"
    command = (*NO_CORE, sys.executable, "-X", "faulthandler")
    fate = collector.upload(run(*command, "-c", script, status=None).stderr.encode())
    assert collector.groups(f"q={fate['bug']}")[0]["example"]["crash"]["signal"] == "SIGSEGV"
    assert collector.upload(b"no fatal error today\n")["state"] == "failed"


def test_a_log_of_each_layout_is_taken(tmp_path):
    with Collector(tmp_path / "data", "--jobs", 1) as collector:
        for name, (text, _) in SAMPLES.items():
            assert "id" in collector.ask("POST", "/api/dumps", "upload", text.encode()).json, name


def test_a_repeat_follows_a_merge_and_keeps_its_own_context(collector, tmp_path):
    other = Shop(tmp_path, "-O0 -Dcart_total=order_total -Dcart_add=order_add")
    collector.publish(other.program)

    def send(bug, count):
        path = "/api/dumps?tag=till=4"
        ids = [
            collector.ask("POST", path, "upload", other.core(bug)).json["id"] for _ in range(count)
        ]
        return {collector.fate(id)["bug"] for id in ids}

    (kept,), (merged,) = send("total", 6), send("add", 6)
    collector.form(f"/bugs/{merged}/merge", f"into={kept}")
    assert send("add", 6) == {kept}
    assert [(each["id"], each["count"]) for each in collector.groups("tag=till=4")] == [(kept, 18)]


def as_tar(files):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mtime = len(content), NOON
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


@pytest.mark.parametrize("pack", [lambda files: zstandard.compress(as_tar(files)), zip_of])
def test_each_dump_of_an_archive_is_a_crash(collector, shop, minidump, pack):
    core = shop.core("pay")
    inner = gzip.compress(as_tar({"core.zst": core}))
    files = {"README": b"hi", "a/x.dmp": unique(minidump), "in.tgz": inner, "core.7": b"oops" * 99}
    fates = [collector.fate(id) for id in collector.send(pack(files)).json["ids"]]
    assert [(each["name"], each["state"]) for each in fates] == [
        *(("a/x.dmp", "grouped"), ("in.tgz/core.zst", "grouped"), ("core.7", "failed"))
    ]
    assert fates[1]["crashed"] == NOON and collector.send(core).status == 200
    assert not has_secrets(collector.get(f"/{fates[0]['dump']}").body)
    assert collector.send(pack({"README": b"hi"})).status == 415


def test_a_cut_archive_is_listed_beside_its_dumps(collector, shop):
    archive = as_tar({"core.1": shop.core("pay"), "core.2": shop.core("pay")})
    ids = collector.send(archive[: len(archive) * 2 // 3]).json["ids"]
    assert [collector.fate(id)["state"] for id in ids] == ["grouped", "failed"]


def test_a_release_published_into_the_folder_reaches_earlier_crashes(collector, tmp_path):
    other = Shop(tmp_path, "-O0 -Dcart_add=basket_add")
    collector.publish(other.program)
    id = collector.upload(other.core("add"))["id"]
    gdbext("symbols", "publish", other.program, "--to", collector.data / "symbols", "--release=3.0")
    assert collector.upload(other.core("add"))["release"] == "3.0"
    assert collector.upload(other.core("add"), "own")["release"] == "own"
    wait_until(lambda: collector.fate(id)["release"] == "3.0", "the release")


def test_times_as_senders_write_them():
    same = ("2023-11-15T12:00:00Z", "2023-11-15T13:00:00.0000000+01:00", "2023-11-15t12:00:00")
    assert {moment(each) for each in (*same, NOON, f"{NOON}.0")} == {NOON}
    assert not any(
        map(moment, ("", "noon", "nan", None, [1], 10**400, "0001-01-01T00:00:00+99:00"))
    )
