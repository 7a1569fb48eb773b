"""Debian's real coredumpctl, on a journal and a system bus of the test's own.

Installing its package would change the machine's core_pattern, so it is only unpacked.
"""

import contextlib
import fcntl
import shutil
import struct
import subprocess
import threading
import time
from pathlib import Path

from jeepney import MessageType, new_method_return
from jeepney.bus_messages import message_bus
from jeepney.io.blocking import open_dbus_connection

from support.tools import ROOT, run, shell

COREDUMP_MESSAGE = "fc2e22bc6ee647b6b90729ab34a250b1"
BUS_CONFIG = """<busconfig><listen>unix:path={}</listen><policy context="default">
<allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/></policy></busconfig>"""
STORING_UNIT = (
    "systemd-coredump@0-1-0.service",
    "",
    "loaded",
    "active",
    "running",
    "",
    "/",
    0,
    "",
    "/",
)


def unpacked():
    folder = Path.home() / ".cache" / "gdbext-tests" / "systemd"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(folder.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "ready").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            packages = (ROOT / "tests/needs/systemd.unpacked").read_text().split()
            run("apt-get", "download", *packages, cwd=folder, timeout=600)
            shell('for each in *.deb; do dpkg -x "$each" .; done; touch ready', folder)
    return folder


class Journal:
    """`env` makes `coredumpctl` read this journal, and ask only this folder's bus."""

    def __init__(self, folder):
        self.folder, self.crashes = folder, 0
        tools = unpacked()
        (libraries,) = tools.glob("usr/lib/*-linux-gnu/systemd")
        self.libraries = {"LD_LIBRARY_PATH": libraries}
        self.writer = next(tools.glob("**/lib/systemd/systemd-journal-remote"))
        for name in ("bin", "journal"):
            (folder / name).mkdir(parents=True)
        (folder / "bin/coredumpctl").write_text(
            f"#!/bin/sh\nLD_LIBRARY_PATH='{libraries}' "
            f"exec '{tools}/usr/bin/coredumpctl' --directory='{folder}/journal' \"$@\"\n"
        )
        (folder / "bin/coredumpctl").chmod(0o755)
        self.bus = f"unix:path={folder}/bus"
        self.env = {
            "PATH": f"{folder}/bin:{Path(shutil.which('gdbext')).parent}:/usr/bin:/bin",
            "DBUS_SYSTEM_BUS_ADDRESS": self.bus,
        }

    def record(self, program, core, inside=False):
        """The entry that systemd-coredump writes, with the core `inside` it or as a file."""
        self.crashes += 1
        fields = {
            "MESSAGE_ID": COREDUMP_MESSAGE,
            "MESSAGE": "dumped core.",
            "COREDUMP_PID": 1000 + self.crashes,
            "COREDUMP_UID": 0,
            "COREDUMP_GID": 0,
            "COREDUMP_SIGNAL": 11,
            "COREDUMP_COMM": program.name[:15],
            "COREDUMP_EXE": program,
            "COREDUMP_CMDLINE": program,
            **({} if inside else {"COREDUMP_FILENAME": core}),
        }
        entry = f"__REALTIME_TIMESTAMP={time.time_ns() // 1000}\n"
        entry += f"__MONOTONIC_TIMESTAMP={self.crashes}\n_BOOT_ID={'1' * 32}\n"
        entry = (entry + "".join(f"{key}={value}\n" for key, value in fields.items())).encode()
        if inside:
            entry += (
                b"COREDUMP\n" + struct.pack("<Q", core.stat().st_size) + core.read_bytes() + b"\n"
            )
        output = self.folder / "journal" / "test.journal"
        run(self.writer, "-o", output, "-", input=entry + b"\n", env=self.libraries)

    @contextlib.contextmanager
    def storing(self, is_storing):
        """Answers as systemd does while `is_storing()` says that systemd-coredump runs."""
        config = self.folder / "bus.conf"
        config.write_text(BUS_CONFIG.format(self.folder / "bus"))
        done = threading.Event()

        def answer(connection):
            while not done.is_set():
                with contextlib.suppress(TimeoutError):
                    call = connection.receive(timeout=0.05)
                    if call.header.message_type == MessageType.method_call:
                        units = [STORING_UNIT] if is_storing() else []
                        connection.send(new_method_return(call, "a(ssssssouso)", (units,)))

        command = ["dbus-daemon", f"--config-file={config}", "--print-address"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as daemon:
            try:
                daemon.stdout.readline()
                with open_dbus_connection(self.bus) as connection:
                    connection.send_and_get_reply(
                        message_bus.RequestName("org.freedesktop.systemd1")
                    )
                    thread = threading.Thread(target=answer, args=(connection,))
                    thread.start()
                    try:
                        yield
                    finally:
                        done.set()
                        thread.join()
            finally:
                daemon.kill()
