"""One program's crashes, under the compilers and processors that a cause must not depend on."""

import functools

from support.cores import crash
from support.corpus import AARCH64_ROOT
from support.tools import PROGRAMS, conda_prefix, gdbext, report, run

QEMU = ("qemu-aarch64", "-L", AARCH64_ROOT)


def under_handler(folder, program, how, **options):
    """The handler's lines, and its dump."""
    flags = ("--report-timeout", "0", "--dump-dir", folder / how)
    done = gdbext("run", *flags, "--", program, how, status=None, cwd=folder, **options)
    log = folder / f"{how}.log"
    log.write_text(done.stderr)
    return log, next((folder / how).iterdir())


def _libcxx_flags():
    """Debian's package conflicts with the libunwind that glog needs."""
    prefix = conda_prefix("libcxx", "libcxx=14", "libcxxabi=14")
    headers = ["-nostdinc++", "-isystem", prefix / "include/c++/v1"]
    return [*headers, f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lc++abi"]


class Builds:
    def __init__(self, tmp_path_factory):
        self.folder = tmp_path_factory.mktemp
        self.program = functools.lru_cache(maxsize=None)(self._build)

    def _build(self, source, compiler):
        path = self.folder("program") / "app"
        # Debian keeps the kernel's headers for -m32 only in gcc-multilib, which excludes cross gcc.
        headers = ["-idirafter", "/usr/include/x86_64-linux-gnu"] if "-m32" in compiler else []
        source = PROGRAMS / "report" / source
        library = _libcxx_flags() if "-stdlib=libc++" in compiler else []
        run(*compiler.split(), "-g", "-pthread", *headers, source, *library, "-o", path)
        return path

    def core(self, source, compiler, how, **options):
        emulator = QEMU if compiler.startswith("aarch64") else ()
        program = self.program(source, compiler)
        return crash(self.folder(how), program, how, emulator=emulator, **options)

    def report(self, source, compiler, how, **options):
        sysroot = ("--sysroot", AARCH64_ROOT) if compiler.startswith("aarch64") else ()
        return report(*sysroot, self.core(source, compiler, how, **options))
