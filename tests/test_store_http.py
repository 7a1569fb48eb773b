"""Stores behind HTTP: nginx, debuginfod, and servers that misbehave."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support.servers import debuginfod, free_port
from support.stores import (
    build_id,
    entry,
    logged_requests,
    nginx,
    scripted_store,
    sections,
    shop,
    symbols,
    tiny,
)
from support.tools import run, shell

TOKEN = "s3cret-t0ken"
WRITER = {"GDBEXT_TOKEN": TOKEN + "\r\n"}
PRIVATE = f'if ($http_authorization != "Bearer {TOKEN}") {{ return 401; }}'


def files_in(store):
    return {
        path.relative_to(store): path.read_bytes()
        for path in store.glob("buildid/**/*")
        if path.is_file()
    }


def test_webdav_gets_what_a_folder_gets_and_gets_it_once(tmp_path):
    program = shop(tmp_path / "a b#c%41", "-g -O2 -gsplit-dwarf -static")
    options = ("--sources", "--label", "release/1 é")
    symbols("publish", program, "--to", tmp_path / "folder", *options)
    run("strip", "-o", tmp_path / "bare", program)
    with nginx(tmp_path / "nginx", tmp_path / "served", PRIVATE) as url:
        symbols("publish", program, "--to", f"{url}/team/", *options, env=WRITER)
        first = logged_requests(tmp_path / "nginx", url)
        for again in (program, tmp_path / "bare"):
            done = symbols("publish", again, "--to", f"{url}/team", *options, env=WRITER)
            assert "1 already there" in done.stdout
        requests = logged_requests(tmp_path / "nginx", url)[len(first) :]
        assert {words[0] for words in requests} == {"GET", "HEAD"}
        assert sum(int(words[-1]) for words in requests) < program.stat().st_size / 3
        symbols("strip", program, "--to", f"{url}/team", *options, env=WRITER)
    assert files_in(tmp_path / "served" / "team") == files_in(tmp_path / "folder")
    assert ".symtab" not in sections(program)


def test_many_jobs_at_once_over_webdav(tmp_path):
    full, store = tiny(tmp_path / "full", "-g -static"), tmp_path / "store"
    run("strip", "-o", tmp_path / "bare", full)
    with nginx(tmp_path / "nginx", store) as url:
        jobs = [
            subprocess.Popen(["gdbext", "symbols", "publish", name, "--to", url], cwd=tmp_path)
            for name in ["bare", "full"] * 3
        ]
        assert [job.wait() for job in jobs] == [0] * 6
    assert (entry(store, full) / "debuginfo").read_bytes() == full.read_bytes()


def test_https_checks_the_certificate(tmp_path):
    shell(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=store "
        "-addext subjectAltName=IP:127.0.0.1 -keyout key -out cert; cat key cert >both",
        tmp_path,
    )
    program, store = tiny(tmp_path / "app"), tmp_path / "store"
    with nginx(tmp_path / "nginx", store, certificate=tmp_path / "both") as url:
        assert "SSL_CERT_FILE" in symbols("publish", program, "--to", url, status=1).stderr
        symbols("publish", program, "--to", url, env={"SSL_CERT_FILE": tmp_path / "cert"})
    assert (entry(store, program) / "debuginfo").exists()


def test_passing_faults_are_retried(tmp_path):
    program = tiny(tmp_path / "app")
    whole = program.read_bytes()
    faults = {
        "PUT": [(503, {}, b""), (429, {"Retry-After": 0}, b"")],
        "GET": [(200, {"Content-Length": 99999}, b"cut off")],
    }

    def interfere(request):
        return faults[request.command].pop() if faults.get(request.command) else None

    with scripted_store(interfere) as (url, files, _):
        symbols("strip", program, "--to", url)
    assert not any(faults.values())
    assert files[f"/buildid/{build_id(program)}/debuginfo"] == whole


@pytest.mark.parametrize(
    ("status", "advice"), [(401, "GDBEXT_TOKEN"), (405, "dav_methods"), (413, "max_body_size")]
)
def test_a_refusal_is_explained_once_and_never_shows_the_token(tmp_path, status, advice):
    program = tiny(tmp_path / "app")

    def refuse(request):
        return (status, {}, TOKEN.encode()) if request.command == "PUT" else None

    with scripted_store(refuse) as (url, _, requests):
        secret_url = url.replace("//", f"//ci:{TOKEN}@")
        done = symbols("strip", program, "--to", secret_url, env=WRITER, status=1)
    assert advice in done.stderr
    assert TOKEN not in done.stdout + done.stderr
    assert [method for method, _, _ in requests].count("PUT") == 1
    assert ".debug_info" in sections(program)


def test_a_token_that_is_no_header_is_not_shown(tmp_path):
    with scripted_store() as (url, _, requests):
        env = {"GDBEXT_TOKEN": f"{TOKEN}\nX: y"}
        done = symbols("publish", tiny(tmp_path / "app"), "--to", url, env=env, status=2)
    assert TOKEN not in done.stderr
    assert not requests


def test_the_token_stops_at_a_redirect_to_another_server(tmp_path):
    with scripted_store() as (other, files, seen_by_other):

        def redirect(request):
            moved = request.path.startswith("/old/")
            return 307, {"Location": request.path[4:] if moved else other + request.path}, b""

        with scripted_store(redirect) as (url, _, seen):
            symbols("publish", tiny(tmp_path / "app"), "--to", f"{url}/old", env=WRITER)
    assert {header for _, _, header in seen} == {f"Bearer {TOKEN}"}
    assert {header for _, _, header in seen_by_other} == {None}
    assert any(path.endswith("/debuginfo") for path in files)


def test_a_redirect_never_leads_to_a_local_file(tmp_path):
    program = tiny(tmp_path / "app")
    with scripted_store(lambda request: (302, {"Location": program.as_uri()}, b"")) as (url, _, _):
        assert "redirects" in symbols("strip", program, "--to", url, status=1).stderr


def test_verify_gives_each_store_only_its_own_token(tmp_path):
    program, store = tiny(tmp_path / "app"), tmp_path / "store"
    symbols("strip", program, "--to", store)
    with scripted_store() as (public, _, seen), nginx(tmp_path / "nginx", store, PRIVATE) as url:
        env = {"DEBUGINFOD_URLS": f"{public} {url}/", "GDBEXT_TOKEN": TOKEN}
        assert "GDBEXT_READ_TOKENS" in symbols("verify", program, env=env, status=1).stderr
        symbols("verify", program, env={**env, "GDBEXT_READ_TOKENS": f"{url}={TOKEN}"})
    assert {header for _, _, header in seen} == {None}


def test_verify_asks_the_server_and_not_the_cache(tmp_path):
    kept, lost, store = tiny(tmp_path / "kept"), tiny(tmp_path / "lost"), tmp_path / "store"
    cache = Path(os.environ["DEBUGINFOD_CACHE_PATH"])
    for program, content in ((kept, b""), (lost, lost.read_bytes())):
        (cache / build_id(program)).mkdir(parents=True)
        (cache / build_id(program) / "debuginfo").write_bytes(content)
    symbols("strip", kept, lost, "--to", store)
    shutil.rmtree(entry(store, lost))
    before = {path: path.stat().st_mtime_ns for path in cache.parent.rglob("*")}
    with debuginfod(store) as url:
        done = symbols("verify", kept, lost, env={"DEBUGINFOD_URLS": url}, status=3)
    assert [line.split(": ")[0] for line in done.stderr.splitlines()] == [str(lost)]
    assert {path: path.stat().st_mtime_ns for path in cache.parent.rglob("*")} == before


def test_a_dead_server_ends_the_run_with_one_message(tmp_path):
    for number in range(3):
        tiny(tmp_path / f"app{number}")
    done = symbols("strip", tmp_path, "--to", f"http://127.0.0.1:{free_port()}", status=1)
    (message,) = done.stderr.splitlines()
    assert "Connection refused, 5 times" in message
