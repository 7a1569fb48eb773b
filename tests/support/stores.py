"""Builds to publish, and stores to publish them to."""

import contextlib
import http.client
import os
import pwd
import re
import shutil
import socket
import subprocess
from http.server import BaseHTTPRequestHandler

from support.servers import free_port, http_server, wait_until
from support.tools import PROGRAMS, gdbext, run, shell

SHOP = PROGRAMS / "store" / "shop"
CRASH_LINE = 5


def symbols(*arguments, **options):
    return gdbext("symbols", *arguments, **options)


def build_id(path):
    """By binutils' account, not gdbext's."""
    found = re.search(r"Build ID: (\w+)", run("readelf", "-n", path, status=None).stdout)
    return found and found[1]


def sections(path):
    return re.findall(r"^ +\[ *\d+\] (\S+)", run("readelf", "-SW", path).stdout, re.MULTILINE)


def entry(store, path):
    return store / "buildid" / build_id(path)


def tiny(path, flags="-g", compiler="gcc"):
    """A program that differs from any other at another path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    source = f'const char *mark = "{os.fsencode(path).hex()}"; int main(void) {{ return 0; }}'
    run(compiler, *flags.split(), "-xc", "-", "-o", path, input=source)
    return path


def shop(folder, flags="-g -O2", compiler="gcc"):
    """Build the shop in folder/shop as one program, and return that."""
    project = shutil.copytree(SHOP, folder / "shop")
    (project / "obj").mkdir()
    (project / "out").mkdir()
    shell(
        f"{compiler} {flags} -I../include -c ../src/*.c; {compiler} {flags} *.o -o ../out/shop",
        project / "obj",
    )
    return project / "out" / "shop"


def contents(folder):
    return {
        str(path.relative_to(folder)): (path.stat().st_ino, path.stat().st_mtime_ns)
        for path in folder.rglob("*")
        if path.is_file()
    }


@contextlib.contextmanager
def nginx(work, store, rules="", certificate=None):
    """Yield the URL of an nginx that serves `store` and takes PUT. It logs to work/access.log."""
    work.mkdir(parents=True)
    port = free_port()
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    tls = f"ssl; ssl_certificate {certificate}; ssl_certificate_key {certificate}"
    (work / "nginx.conf").write_text(
        f"""daemon off; master_process off; user {pwd.getpwuid(os.getuid()).pw_name};
        pid {work}/pid; events {{}}
        http {{
            {" ".join(f"{kind}_temp_path {work}/{kind};" for kind in kinds)}
            log_format brief '$request_method $uri $status $body_bytes_sent';
            access_log {work}/access.log brief;
            server {{
                listen 127.0.0.1:{port} {tls if certificate else ""};
                root {store};
                dav_methods PUT;
                dav_access user:rw group:rw all:r;
                create_full_put_path on;
                client_max_body_size 0;
                {rules}
            }}
        }}"""
    )

    def listening():
        assert server.poll() is None, (work / "error.log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    program = shutil.which("nginx") or "/usr/sbin/nginx"
    with subprocess.Popen([program, "-e", work / "error.log", "-c", work / "nginx.conf"]) as server:
        try:
            wait_until(listening, "nginx")
            yield f"{'https' if certificate else 'http'}://127.0.0.1:{port}"
        finally:
            server.kill()


def logged_requests(work, url):
    """The method, path, status and size of each request that this nginx has answered.

    It logs a request after its reply, but before it takes the next one. So this sends one more.
    """
    with contextlib.closing(http.client.HTTPConnection(url.partition("//")[2])) as connection:
        connection.request("HEAD", "/flush")
        connection.getresponse()
    rows = (line.split() for line in (work / "access.log").read_text().splitlines())
    return [row for row in rows if row[1] != "/flush"]


@contextlib.contextmanager
def scripted_store(interfere=lambda request: None):
    """A store in memory that knows no ranges. Yields its URL, its files and the requests so far.

    `interfere(request)` may answer in its place, with (status, headers, body).
    """
    files, requests = {}, []

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            requests.append((self.command, self.path, self.headers.get("Authorization")))
            reply = interfere(self)
            if not reply and self.command == "PUT":
                files[self.path] = body
                reply = (201, {}, b"")
            status, headers, body = reply or (
                (200, {}, files[self.path]) if self.path in files else (404, {}, b"")
            )
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body)

        do_GET = do_HEAD = do_PUT = answer

        def log_message(self, *arguments):
            pass

    with http_server(Handler) as url:
        yield url, files, requests
