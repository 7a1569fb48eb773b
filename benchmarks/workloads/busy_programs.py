"""Real programs, put to work and then made to dump core. Servers stay on loopback."""

import contextlib
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import PROGRAMS

from support.cores import collect, start
from support.servers import wait_until
from support.tools import run

CEPH_PACKAGES = ("ceph-mon", "ceph-mon-dbg", "ceph-base", "librados2", "librados2-dbg")
POSTGRES = Path("/usr/lib/postgresql/15/bin")


def wait_for_output(folder, words):
    wait_until(lambda: words in (folder / "output.txt").read_text(errors="replace"), words)


def signal_running_thread(pid, number):
    """The kernel prefers the thread whose ID it is given."""

    def send():
        for task in sorted(Path(f"/proc/{pid}/task").iterdir(), reverse=True):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                if (task / "stat").read_text().rpartition(")")[2].split()[0] == "R":
                    os.kill(int(task.name), number)
                    return True
        return False

    wait_until(send, "a running thread")


@contextlib.contextmanager
def ending(process):
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def interrupt(folder, process, moment):
    """Each moment is later than the last. SIGSEGV runs a crash handler, and SIGXCPU mostly none."""
    time.sleep(0.3 + 0.37 * moment)
    signal_running_thread(process.pid, signal.SIGXCPU if moment % 2 else signal.SIGSEGV)
    return collect(folder, process)


def interrupt_when_busy(folder, moment, *argv, words="busy", **options):
    with ending(start(folder, *argv, **options)) as process:
        wait_for_output(folder, words)
        return interrupt(folder, process, moment)


def ceph(folder, moment):
    """Unpacked, since installing it would start services."""
    root = folder / "root"
    if not (root / "ready").exists():
        run("apt-get", "download", *CEPH_PACKAGES, cwd=folder, timeout=900)
        for package in folder.glob("*.deb"):
            run("dpkg", "-x", package, root, timeout=600)
            package.unlink()
        (root / "ready").touch()
    libraries = root / "usr/lib" / run("gcc", "-print-multiarch").stdout.strip()
    env = {"LD_LIBRARY_PATH": f"{libraries}:{libraries}/ceph"}
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"[v2:127.0.0.1:{free.getsockname()[1]}]"
    cluster = "00000000-0000-4000-8000-000000000001"
    with tempfile.TemporaryDirectory() as data:
        settings = {
            "fsid": cluster,
            "mon host": address,
            "mon data": f"{data}/mon",
            "mon data avail crit": 0,
            "run dir": data,
            "crash dir": data,
            "log file": "",
            "mon cluster log file": "",
            "erasure code dir": libraries / "ceph/erasure-code",
            **{f"auth {side} required": "none" for side in ("cluster", "service", "client")},
        }
        conf, members = Path(data, "ceph.conf"), Path(data, "monmap")
        conf.write_text("[global]\n" + "".join(f"{k} = {v}\n" for k, v in settings.items()))
        listing = ("--create", "--addv", "a", address, "--fsid", cluster, members)
        run(root / "usr/bin/monmaptool", "-c", conf, *listing, env=env)
        monitor = (root / "usr/bin/ceph-mon", "-c", conf, "-i", "a")
        run(*monitor, "--mkfs", "--monmap", members, env=env)
        with ending(start(folder, *monitor, "-f", env=env)) as server:
            client = (sys.executable, PROGRAMS / "ceph_client.py", conf)
            with ending(subprocess.Popen(client, env=env, stdout=subprocess.PIPE)) as load:
                load.stdout.readline()
                return interrupt(folder, server, moment)


def postgres(folder, moment):
    """A backend in single-user mode, in a query that LLVM has compiled. It refuses to be root."""
    user = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups") * (os.getuid() == 0)
    query = (
        "set jit_above_cost = 0; "
        "select sum(length(md5((a * b)::text)) + sqrt(a::numeric)) "
        "from generate_series(1, 9000) a, generate_series(1, 9000) b group by a % 97, b % 89"
    )
    with tempfile.TemporaryDirectory() as parent:
        os.chmod(parent, 0o777)
        data = Path(parent, "data")
        run(*user, POSTGRES / "initdb", "--no-sync", data, cwd=parent)
        Path(parent, "query").write_text(query + "\n")
        backend = f"exec {POSTGRES}/postgres --single -D {data} postgres < ../query"
        core = interrupt_when_busy(data, moment, *user, "sh", "-c", backend, words="backend>")
        return Path(shutil.move(core, folder / "core"))


def redis(folder, moment):
    with tempfile.TemporaryDirectory() as short:
        path = Path(short, "socket")
        # The server and its checker are one program, which goes by its name.
        Path(short, "redis-server").symlink_to("/usr/bin/redis-check-rdb")
        options = ("--port", 0, "--unixsocket", path, "--save", "")
        with ending(start(folder, Path(short, "redis-server"), *options)) as server:
            wait_until(path.exists, path)
            script = "for i = 1, 500 do redis.call('zadd', 'z', i, cjson.encode({i})) end"
            client = ("redis-benchmark", "-s", path, "-l", "-c", "4", "eval", script, "0")
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            with ending(subprocess.Popen(client, **quiet)):
                return interrupt(folder, server, moment)


def clang(folder, moment):
    source = folder / "heavy.cc"
    source.write_text(
        "#include <regex>\n"
        "template <class C> bool f(const C *p) "
        "{ return std::regex_match(p, std::basic_regex<C>(p)); }\n"
        + "".join(f"template bool f(const {c} *);\n" for c in ("char", "wchar_t", "char16_t"))
    )
    planned = run("clang++", "-###", "-O3", "-g", "-c", source, "-o", "/dev/null").stderr
    command = shlex.split(planned.splitlines()[-1])
    with ending(start(folder, *command, env={"LLVM_DISABLE_SYMBOLIZATION": "1"})) as process:
        # Its handler prints a trace, uninstalls itself and carries on.
        time.sleep(0.5)
        process.send_signal(signal.SIGXCPU)
        wait_for_output(folder, "Stack dump")
        return interrupt(folder, process, 2 * moment + 1)


def chromium(folder, moment):
    """All in one process, running JavaScript, without a network."""
    page = folder / "page.html"
    page.write_text(
        "<body><script>const fib = n => n < 2 ? n : fib(n - 1) + fib(n - 2); let turn = 0;"
        "setInterval(() => { document.body.innerHTML = `<p>${fib(27)}</p>`.repeat(300);"
        "if (document.body.offsetHeight && ++turn == 3) console.log('busy') })</script>"
    )
    with tempfile.TemporaryDirectory() as home:
        options = (
            "--headless --no-sandbox --single-process --no-zygote --disable-gpu --no-first-run "
            "--disable-background-networking --disable-component-update --enable-logging=stderr "
            "--disable-crash-reporter"
        )
        argv = ("unshare", "--map-current-user", "--net", "/usr/lib/chromium/chromium")
        argv += (*options.split(), f"--user-data-dir={home}", page.as_uri())
        env = {"HOME": home, "DBUS_SESSION_BUS_ADDRESS": "disabled:"}
        env["DBUS_SYSTEM_BUS_ADDRESS"] = "disabled:"
        return interrupt_when_busy(folder, moment, *argv, words='"busy"', env=env)


def rust(folder, moment):
    """The first core is of its own panic."""
    if not (folder / "app").exists():
        flags = ("--edition=2021", "-g", "-O", "-Cpanic=abort")
        run("/usr/bin/rustc", *flags, PROGRAMS / "indexer.rs", "-o", folder / "app")
    if not moment:
        return collect(folder, start(folder, "./app", 20000))
    return interrupt_when_busy(folder, 2 * moment - 1, "./app", 0)


def numpy(folder, moment):
    script = PROGRAMS / "linear_algebra.py"
    return interrupt_when_busy(folder, moment, "/usr/bin/python3", script)


def go(folder, moment):
    """Its runtime catches every signal, and aborts after a fatal one."""
    if not (folder / "app").exists():
        env = {"GOCACHE": folder / "go-cache", "GOPROXY": "off", "GOFLAGS": "-buildvcs=false"}
        run("go", "build", "-o", folder / "app", PROGRAMS / "packer.go", env=env)
    return interrupt_when_busy(folder, 2 * moment, "./app", env={"GOTRACEBACK": "crash"})


def mono(folder, moment):
    if not (folder / "app.exe").exists():
        run("mcs", f"-out:{folder}/app.exe", PROGRAMS / "Sorter.cs")
    return interrupt_when_busy(folder, 2 * moment + 1, "mono-sgen", "app.exe")
