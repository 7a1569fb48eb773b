"""A real collector: uploads, grouping, owners, symbols, notices, retention and limits."""

import contextlib
import gzip
import json
import lzma
import random
import re
import socket
import sqlite3
import ssl
import sys

import lz4.frame
import msgpack
import pytest
import zstandard
from aiosmtpd.smtp import AuthResult

from gdbext import build_id
from gdbext.collector.releases import version_order
from support import crashpad
from support.collector import Collector, Service, Shop, descendants, slim_core, system_libc
from support.cores import crash
from support.inbox import open_inbox
from support.servers import wait_until
from support.shop import triage
from support.tools import ROOT, gdb, gdbext, report, run


@pytest.fixture(scope="module")
def inbox():
    with open_inbox() as inbox:
        yield inbox


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return Shop(tmp_path_factory.mktemp("shop"))


@pytest.fixture(scope="module")
def collector(tmp_path_factory, shop, inbox):
    notices = ("--webhook", f"{inbox.url}/all?a=b", "--webhook", f"@org/cart={inbox.url}/cart")
    limits = ("--keep", 3, "--max-upload", "2M", "--max-unpacked", "8M")
    options = ("--owners", shop.codeowners, "--smtp", inbox.smtp, *notices, *limits)
    with Collector(tmp_path_factory.mktemp("site") / "data", *options) as collector:
        collector.publish(shop.program, system_libc(), "--sources")
        yield collector


def group(collector, id):
    (found,) = collector.groups(f"q={id}")
    return found


def settle(collector):
    wait_until(lambda: not collector.metrics()["gdbext_unsent_notices"], "the notices")


def test_a_bug_is_counted_owned_and_announced_once(collector, shop, inbox, tmp_path):
    dumps = [shop.core("total") for _ in range(12)]
    replies = collector.send_all(dumps + dumps)
    assert sorted(reply.status for reply in replies) == [200] * 12 + [201] * 12
    bug = collector.fate(replies[0].json["id"])["bug"]
    found = group(collector, bug)
    assert (found["count"], found["owners"]) == (12, ["@org/cart", "cart@example.com"])
    assert found["example"]["threads"][0]["frames"][0]["line"] == 8

    assert len(found["dumps"]) == 3
    kept = [collector.get(f"/{dump}").body for dump in found["dumps"]]
    assert set(kept) < set(dumps)
    assert collector.send(next(dump for dump in dumps if dump not in kept)).status == 200
    assert group(collector, bug)["count"] == 12

    (tmp_path / "core").write_bytes(kept[0])
    assert report(tmp_path / "core", "--symbols", shop.program.parent)["fingerprint"]["id"] == bug
    (tmp_path / "groups.json").write_bytes(collector.get(f"/api/groups?q={bug}").body)
    assert [each["id"] for each in triage(tmp_path / "groups.json")["groups"]] == [bug]

    settle(collector)
    assert inbox.about(bug) == ([("new", "/all?a=b"), ("new", "/cart")], ["cart@example.com"])
    assert "cart_total" in inbox.mails[0]["Subject"]


def test_the_same_bytes_sent_at_once_are_new_once(collector, shop):
    dumps = [shop.core("preview") for _ in range(10)]
    replies = collector.send_all([dump for dump in dumps for _ in range(8)], senders=8)
    new = [reply.json["id"] for reply in replies if reply.status == 201]
    assert len(new) == len(set(new)) == 10
    assert {reply.status for reply in replies} == {200, 201}
    assert {collector.fate(id)["state"] for id in new} == {"grouped"}


def test_only_a_newer_build_brings_a_resolved_bug_back(collector, shop, inbox, tmp_path):
    older, newer = Shop(tmp_path / "older", "-O0 -fno-ident"), Shop(tmp_path / "newer", "-O0 -g3")
    collector.publish(older.program)
    current = Shop(tmp_path / "current")
    collector.publish(current.program)
    inbox.refusals = 1
    bug = collector.upload(current.core("pay"), "1.9")["bug"]
    collector.form(f"/bugs/{bug}/resolve")
    collector.publish(newer.program)
    for build, version in ((current, "1.9"), (current, ""), (older, ""), (newer, "1.9-rc1")):
        assert collector.upload(build.core("pay"), version)["bug"] == bug
    assert group(collector, bug)["state"] == "resolved"
    collector.upload(newer.core("pay"))
    assert group(collector, bug)["state"] == "regressed"
    collector.form(f"/bugs/{bug}/resolve")
    collector.send_all([newer.core("pay")])
    assert group(collector, bug)["state"] == "resolved"
    for _ in range(2):
        collector.upload(newer.core("pay"), "1.10")
    settle(collector)
    assert sorted(event for event, _ in inbox.about(bug)[0]) == ["new", "regressed", "regressed"]
    assert [each["id"] for each in collector.groups("version=1.10")] == [bug]


def test_a_bug_of_version_2_passes_its_state_to_its_new_id(tmp_path):
    (tmp_path / "a.c").write_text(
        "void abort(void); KIND void stop(void) { abort(); }\n"
        "void pay(void) { stop(); } void ship(void) { stop(); }\n"
        "int main(int n, char **v) { n > 1 ? ship() : pay(); }"
    )
    with Collector(tmp_path / "data") as collector:

        def bug_of(kind, *arguments):
            run("gcc", "-g", f"-DKIND={kind}", "a.c", "-o", "app", cwd=tmp_path)
            collector.publish(tmp_path / "app", system_libc())
            return collector.upload(slim_core(tmp_path / "app", *arguments), "1.0")["bug"]

        old = bug_of("")  # version 2 gave this id also with _Noreturn
        collector.form(f"/bugs/{old}/resolve")
        with contextlib.closing(sqlite3.connect(tmp_path / "data/collector.db")) as db, db:
            db.execute("UPDATE paths SET rules = 2")
        same, other = bug_of("_Noreturn"), bug_of("_Noreturn", "ship")
        assert len({old, same, other}) == 3
        assert [group(collector, id)["state"] for id in (same, other)] == ["regressed", "open"]


def test_crashes_are_analysed_again_when_their_symbols_arrive(collector, inbox, tmp_path):
    late = Shop(tmp_path, "-O0 -Dcomplain=deliver")
    # The dumps name this file, which has all the symbols. It must not be opened.
    late.shipped.write_bytes(late.program.read_bytes())
    ids = [reply.json["id"] for reply in collector.send_all([late.core("ship") for _ in range(9)])]
    before = group(collector, collector.fate(ids[0])["bug"])
    assert before["count"] == 9 and "deliver" not in before["title"]
    assert len(before["dumps"]) < 9
    assert build_id(late.program) in collector.get("/symbols").text
    collector.form(f"/bugs/{before['id']}/assign", "owners=@ana")

    collector.publish(late.program)
    (after,) = collector.groups("q=deliver")
    assert (after["count"], after["owners"], after["versions"]) == (9, ["@ana"], {"": 9})
    assert {collector.fate(id)["bug"] for id in ids} == {after["id"]}
    assert before["id"] not in [each["id"] for each in collector.groups()]
    assert build_id(late.program) not in collector.get("/symbols").text
    settle(collector)
    assert (inbox.about(before["id"])[0], len(inbox.about(after["id"])[0])) == ([], 1)


def test_it_is_a_symbol_server(collector, shop, tmp_path):
    assert "Published 0 builds" in collector.publish(shop.program, "--sources").stdout
    read = collector.tokens["read"]
    ours = {"DEBUGINFOD_URLS": collector.url, "GDBEXT_READ_TOKENS": f"{collector.url}={read}"}
    gdbext("symbols", "verify", shop.shipped, env=ours)
    stock = {"DEBUGINFOD_URLS": collector.url.replace("//", f"//token:{read}@")}
    commands = ("set debuginfod enabled on", f"file {shop.shipped}", "info line cart_total")
    assert "cart.c" in gdb(*commands, env=stock).stdout
    source = f"{shop.program.parent}/../src/cart/cart.c"
    found = run("debuginfod-find", "source", build_id(shop.program), source, env=stock).stdout
    assert "no_prices" in run("cat", found.strip()).stdout

    place = f"/buildid/{build_id(shop.program)}"
    assert collector.ask("PUT", f"{place}/debuginfo", body=shop.shipped.read_bytes()).status == 200
    assert collector.get(f"{place}/debuginfo").body == shop.program.read_bytes()
    assert collector.ask("PUT", "/buildid/abcd/debuginfo", body=b"\x7fELF").status == 400
    for path in ("/../../../collector.db", "/source/../../../../collector.db", "/source/%00"):
        assert collector.ask("GET", place + path).status == 404


def test_crashpad_uploads_unchanged(collector, shop, tmp_path):
    event = tmp_path / "__sentry-event"
    event.write_bytes(msgpack.packb({"release": "shop@7.1"}))
    database = tmp_path / "db"
    crashpad.crash(database, shop.shipped, "add", annotations={"ver": "7.0"})
    crashpad.crash(database, shop.shipped, "add", attachments=[event])
    key = collector.tokens["upload"]
    crashpad.upload(database, f"{collector.url}/api/1/minidump/?sentry_key={key}")
    fates = [collector.fate(meta.read_bytes()[-36:].decode()) for meta in database.glob("*/*.meta")]
    assert sorted(fate["version"] for fate in fates) == ["7.0", "shop@7.1"]
    assert {fate["bug"] for fate in fates} == {collector.upload(shop.core("add"))["bug"]}


SDK = """
import sys, sentry_sdk
from sentry_sdk.envelope import Envelope, Item
sentry_sdk.init(sys.argv[1], release="shop@8.0", default_integrations=False)
sentry_sdk.capture_message("no crash")
envelope = Envelope()
envelope.add_event({"platform": "native", "release": "shop@8.0"})
headers = {"type": "attachment", "attachment_type": "event.minidump", "filename": "x.dmp"}
envelope.add_item(Item(open(sys.argv[2], "rb").read(), headers))
sentry_sdk.get_client().transport.capture_envelope(envelope)
sentry_sdk.flush(30)
"""


def test_a_sentry_sdk_sends_envelopes(collector, shop, tmp_path):
    dump = crashpad.crash(tmp_path / "db", shop.shipped, "add")
    dsn = collector.url.replace("//", f"//{collector.tokens['upload']}@") + "/1"
    run(sys.executable, "-c", SDK, dsn, dump, env={"no_proxy": "*"})
    assert collector.metrics()['gdbext_uploads_total{result="no-dump"}'] == 1
    (found,) = collector.groups("version=shop@8.0")
    assert "cart_add" in found["title"]


def test_a_native_event_without_a_minidump_is_a_crash_too(collector, shop, tmp_path):
    (tmp_path / "core").write_bytes(core := shop.core("preview"))
    truth = report(tmp_path / "core", "--symbols", shop.program.parent)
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
    frames = [{"instruction_addr": frame["pc"]} for frame in truth["threads"][0]["frames"]]
    fault = {"type": "SIGSEGV", "mechanism": {"meta": {"signal": {"number": 11}}}}
    event = {
        "event_id": "ab" * 16,
        "exception": {"values": [{**fault, "stacktrace": {"frames": frames[::-1]}}]},
        "debug_meta": {"images": images},
        "release": "9.0",
    }
    envelope = f'{{}}\n{{"type":"event"}}\n{json.dumps(event)}'.encode()
    assert collector.ask("POST", "/api/1/envelope/", "upload", envelope).status == 200
    assert [each["id"] for each in collector.groups("version=9.0")] == [
        collector.upload(core)["bug"]
    ]


@pytest.mark.parametrize("pack", [bytes, gzip.compress, lzma.compress, lz4.frame.compress])
def test_each_packing_is_taken_and_bounded(collector, shop, pack):
    core = zstandard.decompress(shop.core("add"))
    assert collector.upload(pack(core))["state"] == "grouped"
    assert collector.send(pack(core + bytes(9 << 20))).status == 413
    assert collector.send(pack(b"no dump at all\n" * 10)).status == 415


def test_bad_uploads_are_refused_or_listed(collector, shop):
    core = shop.core("add")
    assert collector.send(b"").status == collector.send(shop.program.read_bytes()).status == 415
    zipped = {"Content-Encoding": "gzip"}
    assert collector.send(gzip.compress(bytes(3 << 20)), headers=zipped).status == 413
    assert collector.send(core, headers=zipped).status == 400
    with collector.connect() as link:
        token = {"Authorization": f"Bearer {collector.tokens['upload']}"}
        link.request("POST", "/api/dumps", core[:-9], {**token, "Content-Length": len(core)})
        link.sock.shutdown(socket.SHUT_WR)
        with pytest.raises(ConnectionError):
            link.getresponse()
    assert collector.send(core).status == 201

    fate = collector.upload(zstandard.decompress(core)[:70])
    assert fate["state"] == "failed"
    assert fate["id"] in collector.get("/failed").text
    collector.form("/failed/retry")
    assert collector.fate(fate["id"]) == fate
    assert {"path": fate["dump"], "error": fate["error"]} in collector.get("/api/groups").json[
        "failed"
    ]
    assert collector.crashes("failed") == 1


def test_damaged_requests_never_fail_the_server(collector):
    chance = random.Random(9)
    envelope = b'{"event_id":"1"}\n{"type":"event","length":15}\n{"release":"1"}\n{"type":"x"}\nz\n'
    form = b'--b\r\nContent-Disposition: form-data; name="sentry"\r\n\r\n{"release":1}\r\n--b--\r\n'
    kind = {"Content-Type": "multipart/form-data; boundary=b"}
    for path, body in (("envelope", envelope), ("minidump", form)) * 60:
        at = chance.randrange(len(body))
        damaged = body[:at] + chance.choice((b"", b"\n", b"-", b"[", b"\xff")) + body[at + 2 :]
        assert collector.ask("POST", f"/api/1/{path}/", "upload", damaged, kind).status in (
            200,
            400,
        )
    for query in ("q=%00%ff'%25", "owner=%22", "page=0", "page=999999999", "version=%3Cb%3E"):
        assert "<b><" not in collector.get(f"/?{query}").text
    for path in ("/?sort=1;", "/?page=-1", "/api/groups?limit=x"):
        assert collector.ask("GET", path).status == 400


def test_each_role_has_only_its_rights(collector, shop):
    fate = collector.upload(shop.core("add"))
    symbols = f"/buildid/{build_id(shop.program)}"
    reads = ("/", f"/bugs/{fate['bug']}", "/symbols", "/failed", "/api/groups", "/metrics")
    for method, path, allowed in (
        *(("GET", path, "read") for path in (*reads, f"/{fate['dump']}")),
        ("GET", f"/api/crashes/{fate['id']}", "read"),
        ("GET", f"{symbols}/debuginfo", "read publish"),
        ("PUT", f"{symbols}/labels/x.json", "publish"),
        *(("POST", f"/api/{path}", "upload") for path in ("dumps", "1/minidump", "1/envelope")),
        ("POST", f"/bugs/{fate['bug']}/reopen", ""),
        ("POST", "/failed/retry", ""),
    ):
        for role in ("upload", "publish", "read", "admin", None, "wrong"):
            status = collector.ask(method, path, role, b"{}" * (method != "GET") or None).status
            if role == "admin" or role in allowed.split():
                assert status not in (401, 403), (path, role)
            else:
                assert status == (401 if role in (None, "wrong") else 403), (path, role)
    assert collector.ask("GET", f"/?sentry_key={collector.tokens['admin']}", None).status == 401
    assert collector.ask("GET", "/health", None).json == {"status": "ok"}


def test_tokens_are_hashed_and_can_be_revoked(collector):
    token = ("collector", "token", "--data", collector.data)
    secret = gdbext(*token, "--role", "read", "--name", "Ana").stdout.strip()
    assert collector.ask("GET", "/", secret).status == 200
    for file in collector.data.glob("collector.db*"):
        assert file.stat().st_mode & 0o077 == 0
    assert run("grep", "-rF", secret, collector.data, status=1)
    (line,) = (line for line in gdbext(*token, "--list").stdout.splitlines() if "Ana" in line)
    gdbext(*token, "--revoke", line.split()[0])
    assert collector.ask("GET", "/", secret).status == 401


def test_rate_time_memory_and_disk_are_bounded(shop, tmp_path):
    options = ("--jobs", 1, "--rate", 2, "--max-stored", "1K", "--max-memory", "300M")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        servers = {"DEBUGINFOD_URLS": f"http://127.0.0.1:{silent.getsockname()[1]}"}
        with Collector(tmp_path / "data", *options, "--timeout", 1, env=servers) as collector:
            assert "took over 1 s" in collector.upload(shop.core("total"))["error"]

    # Without that timeout, which a sound analysis may pass too on a busy machine.
    with Collector(tmp_path / "data", *options) as collector:
        collector.publish(shop.program, system_libc())
        assert collector.upload(shop.core("total"))["state"] == "grouped"
        pids = descendants(collector.process.pid)
        limits = run("cat", *(f"/proc/{pid}/limits" for pid in pids)).stdout
        assert re.search(rf"Max data size +{300 << 20} ", limits)
        last, refused = (collector.send(shop.core("total")) for _ in range(2))
        assert (last.status, refused.status) == (201, 429)
        assert 0 < int(refused.headers["Retry-After"]) <= 61
        wait_until(lambda: not collector.metrics()["gdbext_stored_dump_bytes"], "eviction")
        assert collector.groups()[0]["count"] == 2


def test_symbols_may_arrive_in_the_folder_and_owners_may_change(shop, tmp_path):
    with Collector(tmp_path / "data") as collector:
        core = zstandard.decompress(shop.core("total"))
        collector.upload(zstandard.compress(core + bytes(40 << 20)))
        gdbext("symbols", "publish", shop.program, "--to", collector.data / "symbols")
        wait_until(lambda: collector.groups("q=cart_total&owner=nobody"), "the second analysis")
        collector.kill()
        (collector.data / "CODEOWNERS").write_bytes(b"\xef\xbb\xbf*.c @new\r\n")
        collector.start()
        assert [each["owners"] for each in collector.groups()] == [["@new"]]


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """A certificate for the loopback address, with its key."""
    file = tmp_path_factory.mktemp("tls") / "site.pem"
    subject = ("-subj", "/CN=x", "-addext", "subjectAltName=IP:127.0.0.1")
    key = ("-newkey", "ed25519", "-nodes", "-keyout", file)
    run("openssl", "req", "-x509", *key, *subject, "-out", file)
    return file


@pytest.mark.filterwarnings("ignore:Requiring AUTH", "ignore:Session.login_data")
@pytest.mark.parametrize(
    ("scheme", "fault", "complaint"),
    [
        ("smtps", None, None),
        ("smtp", None, None),
        ("smtp", "password", "check the user in --smtp and GDBEXT_SMTP_PASSWORD"),
        ("smtp", "certificate", "set SSL_CERT_FILE to its CA file"),
        ("smtp", "no TLS", "a login needs TLS"),
    ],
)
def test_smtp_logs_in_and_only_over_tls(shop, pem, tmp_path, scheme, fault, complaint):
    logins, password = [], "pass wörd"

    def check(server, session, envelope, mechanism, given):
        logins.append((given.login.decode(), given.password.decode()))
        return AuthResult(success=logins[-1][1] == password, handled=False)

    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(pem)
    server = {"authenticator": check, "auth_required": True, "auth_require_tls": False}
    if fault != "no TLS":
        server["ssl_context" if scheme == "smtps" else "tls_context"] = tls
    env = {"GDBEXT_SMTP_PASSWORD": "wrong" if fault == "password" else password}
    if fault != "certificate":
        env["SSL_CERT_FILE"] = str(pem)
    with open_inbox(**server) as inbox:
        url = inbox.smtp.replace("smtp://", f"{scheme}://crashes%40example.com@")
        options = ("--smtp", url, "--mail", "all@example.com", "--jobs", 1)
        with Collector(tmp_path / "data", *options, env=env) as collector:
            collector.publish(shop.program)
            collector.upload(shop.core("total"))
            wait_until(lambda: inbox.mails or "cannot notify" in collector.log.read_text(), "mail")
    if fault:
        assert complaint in collector.log.read_text()
        assert (inbox.mails, bool(logins)) == ([], fault == "password")
    else:
        assert logins == [("crashes@example.com", password)], collector.log.read_text()
        assert "cart_total" in inbox.mails[0]["Subject"]


def test_forwarded_headers_count_only_behind_a_proxy(collector, shop, tmp_path):
    forwarded = {"Proto": "https", "Host": "example.com", "Prefix": "/crashes"}
    headers = {f"X-Forwarded-{name}": value for name, value in forwarded.items()}
    headers["Accept"] = "text/html"

    def login_page(site):
        place = site.ask("GET", "/failed", None, headers=headers).headers["Location"]
        cookie = site.ask("GET", "/login", None, headers=headers).headers["Set-Cookie"]
        return place, "Secure" in cookie

    assert login_page(collector)[0] == "/login?next=/failed"
    with Collector(tmp_path / "data", "--behind-proxy", "--rate", 1, "--jobs", 1) as proxied:
        assert login_page(proxied) == ("/crashes/login?next=/failed", True)
        # The proxy appends the address that it saw. What comes before is the sender's own claim.
        senders = ("192.0.2.1", "192.0.2.2", "192.0.2.9, 192.0.2.1")
        replies = [
            proxied.send(shop.core("total"), headers={"X-Forwarded-For": sender})
            for sender in senders
        ]
        assert [reply.status for reply in replies] == [201, 201, 429]
        (found,) = proxied.groups()
        for path in ("/", f"/bugs/{found['id']}", "/symbols", "/failed"):
            page = proxied.ask("GET", path, headers=headers).text
            links = re.findall(r'(?:href|action|src)="(/[^"]*)', page)
            assert links and all(link.startswith("/crashes/") for link in links), links
            assert "127.0.0.1" not in page


def test_gdbext_upload_over_tls(shop, pem, tmp_path):
    core = crash(tmp_path, shop.shipped, "add")
    with Collector(tmp_path / "data", "--tls-cert", pem) as collector:
        url = collector.url.replace("http", "https")
        env = {"SSL_CERT_FILE": pem, "GDBEXT_TOKEN": collector.tokens["admin"]}
        # No libc is published: the slim core brings what it takes to get through abort().
        gdbext("symbols", "publish", shop.program, "--to", url, env=env)
        gdbext("upload", url, core, env=env)
        gdbext("upload", url, core, env=env)
        collector.kill()
        del collector.command[-2:]
        collector.start()
        (found,) = collector.groups()
        assert (found["count"], found["title"][-11:]) == (1, "in cart_add")
        assert found["example"]["complete"]
        assert not collector.metrics()["gdbext_builds_lacking_symbols"]


def test_it_listens_on_loopback_and_stops_cleanly(collector, tmp_path):
    listening = run("cat", "/proc/net/tcp").stdout
    assert f"0100007F:{collector.port:04X} 00000000:0000 0A" in listening
    busy = gdbext("collector", "serve", "--data", tmp_path, "--port", collector.port, status=1)
    assert "already in use; correct --host or --port" in busy.stderr
    with Service("serve", tmp_path / "data", "--port", 0) as other:
        other.process.terminate()
        assert other.process.wait(30) == 0


def test_a_missing_extra_is_named_with_the_projects_path(tmp_path):
    (tmp_path / "sqlalchemy.py").write_text("import absent")
    arguments = ("collector", "token", "--data", tmp_path, "--list")
    done = gdbext(*arguments, env={"PYTHONPATH": tmp_path}, status=1)
    assert f"pip install '{ROOT}[collector]'" in done.stderr


def test_versions_sort_as_people_expect():
    versions = ["0.9", "1.0a1", "1.0-rc2", "v1", "1.0-2", "1.0-10", "shop@1.2", "app-1.10", "20"]
    assert sorted(set(map(version_order, versions))) == list(map(version_order, versions))
    assert version_order("1.2.0+abc") == version_order("1.2")
    assert not any(map(version_order, ("", "9f2c41d", "nightly", "shop@9f2c41d")))
