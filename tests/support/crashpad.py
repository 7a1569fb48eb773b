"""Real minidumps from Crashpad's handler, as Debian ships it, and its real uploads."""

import socket
import subprocess
from urllib.parse import urlsplit

from support.servers import wait_until
from support.tools import PROGRAMS, run

HANDLER = "/usr/lib/chromium/chrome_crashpad_handler"
CLIENT = PROGRAMS / "minidump" / "crashpad_client.c"
UPLOADS_ENABLED_AT = 8


def pending(database):
    return sorted(database.glob("pending/*.dmp"))


def variables(database, annotations=None, attachments=(), preload=True):
    """The environment in which a crash leaves a dump in `database`, a folder made on demand.

    A static, musl or 32-bit program has CLIENT linked in, and no `preload`.
    """
    command = [HANDLER, f"--database={database}"]
    command += [f"--annotation={key}={value}" for key, value in (annotations or {}).items()]
    command += [f"--attachment={file}" for file in attachments]
    found = {"CRASHPAD_COMMAND": "\n".join(command)}
    if preload:
        library = database.parent / "libcrashpad_client.so"
        if not library.exists():
            flags = ("-O2", "-g", "-shared", "-fPIC", "-DPRELOADED", "-Wl,-z,now")
            run("gcc", *flags, CLIENT, "-o", library)
        found["LD_PRELOAD"] = str(library)
    return found


def start(database, *argv, stack_kib=8192, env=None, cwd=None, **options):
    """Start a program, with a bare environment and no core; `options` are those of `variables`."""
    database.parent.mkdir(parents=True, exist_ok=True)
    # Set after the shell has started, so that only the program has the client.
    settings = {**variables(database, **options), **(env or {})}
    words = ["env", *(f"{name}={value}" for name, value in settings.items()), *map(str, argv)]
    with open(database.parent / "output.txt", "wb") as log:
        return subprocess.Popen(
            ["sh", "-ec", f'ulimit -c 0; ulimit -s {stack_kib}; exec "$@"', "sh", *words],
            cwd=cwd or database.parent,
            env={"PATH": "/usr/bin:/bin", "LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )


def crash(database, *argv, when_started=lambda process: None, **options):
    """Run a program that crashes, and return the dump that it adds to database/pending."""
    before = pending(database)
    with start(database, *argv, **options) as process:
        try:
            when_started(process)
            process.wait(120)
        finally:
            process.kill()
    added = [dump for dump in pending(database) if dump not in before]
    assert len(added) == 1, (database.parent / "output.txt").read_text(errors="replace")
    return added[0]


def upload(database, url, *arguments):
    """Have the handler send each pending dump to a server that already listens on loopback.

    Returns what it logged. It tries once; the dumps end in database/completed either way, and the
    .meta file beside each that was accepted ends in the server's reply.
    """
    assert urlsplit(url).hostname == "127.0.0.1"
    with open(database / "settings.dat", "r+b") as settings:
        settings.seek(UPLOADS_ENABLED_AT)
        settings.write(b"\1")
    log = database.parent / "upload.txt"
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    command = [HANDLER, f"--database={database}", f"--url={url}", "--no-rate-limit", *arguments]
    with ours, theirs, open(log, "wb") as output, subprocess.Popen(
        [*command, f"--initial-client-fd={theirs.fileno()}"],
        pass_fds=[theirs.fileno()],
        env={},  # so no proxy either
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=output,
    ) as handler:
        try:
            wait_until(lambda: not pending(database) or handler.poll() is not None, "the uploads")
            ours.close()  # it exits with its last client
            handler.wait(60)
        finally:
            handler.kill()
    assert not pending(database), log.read_text(errors="replace")
    return log.read_text(errors="replace")
