"""Builds the C parts: the `gdbext` executable, the extension module, the download helper, and the
libraries for users' programs.

It also generates the man page and the shells' completions.
"""

from __future__ import annotations

import os
import re
import runpy
import shlex
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

from distutils.command.build_scripts import build_scripts  # isort: skip

SOURCE = Path("csrc")
MAIN = SOURCE / "cli/main.c"
VERSION = runpy.run_path("gdbext/__init__.py")["__version__"]
COMPILER = shlex.split(os.environ.get("CC", "cc"))
# scripts/package.py sets it: "libraries" for a wheel, and "all" for an executable with libc in it.
STATIC = os.environ.get("GDBEXT_LINK_STATICALLY")
PYTHON_HEADERS = sysconfig.get_paths()["include"]
COMPILE_FLAGS = [
    *("-std=gnu11", "-O2", "-g", "-fPIC", "-fno-plt", "-fvisibility=hidden", "-pthread"),
    *("-Wall", "-Wextra", "-Wshadow", "-Wno-unused-parameter", "-Wno-missing-field-initializers"),
    *("-Werror=unused-result", "-Werror=implicit-function-declaration"),
    *("-D_GNU_SOURCE", "-DPy_LIMITED_API=0x03080000", f"-I{SOURCE}", "-Igdbext/include"),
    "-D_FILE_OFFSET_BITS=64",
    *["-DGDBEXT_STANDALONE"] * (STATIC == "all"),
    *("-isystem", PYTHON_HEADERS, f'-DGDBEXT_VERSION="{VERSION}"'),
    *shlex.split(os.environ.get("CPPFLAGS", "") + " " + os.environ.get("CFLAGS", "")),
]
USER_LINK_FLAGS = shlex.split(os.environ.get("LDFLAGS", ""))
LINK_FLAGS = ["-Wl,--build-id", *USER_LINK_FLAGS]
PARTIAL_LINK = ("-r", "-nostdlib", "-Wl,--force-group-allocation")
OBJCOPY = os.environ.get("OBJCOPY", "objcopy")
# zstd.h allows the calls that csrc/io/zstd.c makes only with the static library.
ENGINE_LIBRARIES = "dw elf :libzstd.a lz4 lzma bz2 deflate isal z md iberty inih seccomp".split()  # noqa: SIM905
HELPERS = ("gdbext-fetch", "libgdbext-capstone.so", "libgdbext-archive.so")
DEBIAN_PACKAGE_OF_HEADER = {
    "Python.h": "python3-dev",
    "gelf.h": "libelf-dev",
    "elfutils/libdw.h": "libdw-dev",
    "elfutils/debuginfod.h": "libdebuginfod-dev",
    "zstd.h": "libzstd-dev",
    "lz4frame.h": "liblz4-dev",
    "lzma.h": "liblzma-dev",
    "libdeflate.h": "libdeflate-dev",
    "isa-l/igzip_lib.h": "libisal-dev",
    "zlib.h": "zlib1g-dev",
    "sha2.h": "libmd-dev",
    "xxhash.h": "libxxhash-dev",
    "capstone/capstone.h": "libcapstone-dev",
    "seccomp.h": "libseccomp-dev",
    "libiberty/demangle.h": "libiberty-dev",
    "ini.h": "libinih-dev",
    "bzlib.h": "libbz2-dev",
    "archive.h": "libarchive-dev",
    "nettle/aes.h": "nettle-dev",
    "jsmn.h": "libjsmn-dev",
}


def sources(*folders: Path) -> list[Path]:
    return sorted(file for folder in folders for file in folder.rglob("*.c"))


def engine_libraries(*more: str) -> list[str]:
    names = [f"-l{name}" for name in (*more, *ENGINE_LIBRARIES)]
    if STATIC == "all":
        return ["-static", "-Wl,--wrap=dlopen,--wrap=dlsym,--wrap=dlclose", *names, "-lxxhash"]
    return [*(["-Wl,-Bstatic", *names, "-lxxhash", "-Wl,-Bdynamic"] if STATIC else names), "-ldl"]


def run(*command: str | Path) -> None:
    if subprocess.run(command, check=False).returncode:
        raise CompileError("failed: " + shlex.join(map(str, command)))


def require_headers() -> None:
    probe = "".join(
        f"#if !__has_include(<{header}>)\n{package!r}\n#endif\n"
        for header, package in DEBIAN_PACKAGE_OF_HEADER.items()
    )
    try:
        command = [*COMPILER, *COMPILE_FLAGS, "-E", "-P", "-xc", "-"]
        missing = subprocess.check_output(command, input=probe, text=True).replace("'", "").split()
    except FileNotFoundError:
        missing = ["build-essential", *DEBIAN_PACKAGE_OF_HEADER.values()]
    if missing:
        raise CompileError(
            "gdbext needs packages that are not installed. On Debian or Ubuntu, run:\n"
            f"    sudo apt-get install {' '.join(missing)}"
        )


class BuildNative(build_ext):
    def build_extension(self, ext: Extension) -> None:
        require_headers()
        module = Path(self.get_ext_fullpath(ext.name))
        module.parent.mkdir(parents=True, exist_ok=True)
        # For `pip install -e`, setuptools copies only the module into the source tree.
        package = Path("gdbext") if self.editable_mode else module.parent
        libraries = package / "lib"
        libraries.mkdir(exist_ok=True)
        run(
            *(*COMPILER, "-shared", "-pthread", "-o", module),
            *self.compile([Path(name) for name in ext.sources]),
            *LINK_FLAGS,
            # gdb has its own libiberty and libzstd; neither side may see the other's symbols.
            "-Wl,--exclude-libs,ALL",
            *engine_libraries(),
        )
        fetcher = self.compile(
            [*sources(SOURCE / "fetcher", SOURCE / "base"), SOURCE / "io/files.c"]
        )
        # -rdynamic: it has functions that libdebuginfod is to call in place of libcurl's.
        run(
            *(*COMPILER, "-pthread", "-rdynamic", "-o", libraries / "gdbext-fetch", *fetcher),
            *(*LINK_FLAGS, "-l:libdebuginfod.so.1", "-Wl,--allow-shlib-undefined", "-ldl"),
        )
        # The engine loads it only when it needs it; see csrc/arch/operands.h. -Bsymbolic keeps it
        # from calling another Capstone in gdb's process.
        run(
            *(*COMPILER, "-shared", "-s", "-o", libraries / "libgdbext-capstone.so", *LINK_FLAGS),
            *("-Wl,-Bsymbolic,--undefined=cs_open", "-l:libcapstone.a"),
        )
        self.build_libarchive(libraries / "libgdbext-archive.so")
        for folder in sorted(SOURCE.glob("preload/*/")):
            self.build_runtime(folder, libraries / f"libgdbext-{folder.name}")
        self.build_help(module.parent / "help")
        if self.editable_mode:
            self.copy_tree(str(module.parent / "help"), str(package / "help"))
        helpers = [str(libraries / name) for name in HELPERS]
        self.distribution.data_files.append(("libexec/gdbext", helpers))

    def build_libarchive(self, output: Path) -> None:
        """Only the readers that the engine calls. The system's copy would load libxml2 and ICU."""
        names = re.findall(r"X\((\w+)\)", (SOURCE / "archive/library.h").read_text())
        exports = Path(self.build_temp, "archive.map")
        exports.write_text("{ global: archive_*; local: *; };\n")
        # It exits when memory runs out. The engine survives an abort; see csrc/base/attempt.h.
        copy = Path(self.build_temp, "libarchive.o")
        wanted = [f"-Wl,--undefined=archive_{name}" for name in names]
        run(*COMPILER, *PARTIAL_LINK, "-o", copy, *USER_LINK_FLAGS, *wanted, "-l:libarchive.a")
        run(OBJCOPY, "--redefine-sym=exit=abort", copy)
        run(
            *(*COMPILER, "-shared", "-s", "-o", output, *LINK_FLAGS),
            f"-Wl,-Bsymbolic,-z,defs,--version-script={exports}",
            # libbz2.a cannot refer to these from a shared object. Its decoder never uses them.
            *(f"-Wl,--defsym={name}=_end" for name in ("stdin", "stdout", "stderr")),
            copy,
            *(f"-l:lib{name}.a" for name in ("z", "bz2", "lzma", "zstd", "nettle")),
        )

    def build_help(self, folder: Path) -> None:
        """The files go into the package, for `gdbext install --shell`, and into PREFIX/share."""
        if "GDBEXT_HELP_FROM" in os.environ:  # an extension for another machine cannot be asked
            self.copy_tree(os.environ["GDBEXT_HELP_FROM"], str(folder))
        else:
            run(sys.executable, "-B", "scripts/generate_help.py", folder)
        sys.path.insert(0, ".")
        from gdbext.paths import SHARE_FOLDERS

        self.distribution.data_files = [
            (f"share/{SHARE_FOLDERS[file.name]}", [str(file)]) for file in sorted(folder.iterdir())
        ]

    def build_runtime(self, folder: Path, stem: Path) -> None:
        """Each folder of csrc/preload is one library, shared and static, for users' programs."""
        objects = self.compile(sources(folder))
        if not objects:
            return
        objects += self.compile(sources(SOURCE / "layout"))
        shared, static = stem.with_suffix(".so"), stem.with_suffix(".a")
        static.unlink(missing_ok=True)
        # One object, whose inner names cannot clash with those of the user's program.
        whole = Path(self.build_temp, stem.name).with_suffix(".o")
        linkable = [each for each in objects if each.parent.name != "shared_only"]
        run(*COMPILER, *PARTIAL_LINK, "-o", whole, *linkable)
        run(OBJCOPY, "--localize-hidden", whole)
        run(os.environ.get("AR", "ar"), "rcs", static, whole)
        # Lazy binding would run the loader inside a signal handler.
        options = f"-Wl,--gc-sections,-z,now,-z,defs,-z,nodelete,-soname,{shared.name}"
        libraries = ("-pthread", "-ldl", "-lrt")
        run(*COMPILER, "-shared", "-o", shared, *objects, *LINK_FLAGS, options, *libraries)

    def compile(self, files: list[Path]) -> list[Path]:
        """Compile, on all cores, those files that changed or whose headers did."""

        def up_to_date(output: Path) -> bool:
            try:
                inputs = output.with_suffix(".d").read_text().replace("\\\n", " ").split()[1:]
                return all(os.path.getmtime(name) < output.stat().st_mtime for name in inputs)
            except FileNotFoundError:
                return False

        def compile_one(file: Path) -> Path:
            output = Path(self.build_temp, file).with_suffix(".o")
            if self.force or not up_to_date(output):
                output.parent.mkdir(parents=True, exist_ok=True)
                # LD_PRELOAD also reaches programs that use musl, which lacks the checked functions.
                plain = ["-U_FORTIFY_SOURCE"] * bool({"preload", "layout"} & set(file.parts))
                run(*COMPILER, *COMPILE_FLAGS, *plain, "-MMD", "-c", file, "-o", output)
            return output

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            return list(pool.map(compile_one, files))


class BuildExecutable(build_scripts):
    """pip installs `gdbext` among the scripts, and it finds its helpers from there."""

    def run(self) -> None:
        native = self.get_finalized_command("build_ext")
        engine = [file for file in ENGINE if file.parent.name != "binding"]
        libraries = engine_libraries(*("capstone", "archive", "nettle") * (STATIC == "all"))
        Path(self.build_dir).mkdir(parents=True, exist_ok=True)
        run(
            *(*COMPILER, "-pthread", "-o", Path(self.build_dir, "gdbext")),
            *(*native.compile([MAIN, *engine]), *LINK_FLAGS, *libraries),
        )


ENGINE_FOLDERS = [path for path in SOURCE.iterdir() if path.name not in ("fetcher", "preload")]
ENGINE = [file for file in sources(*ENGINE_FOLDERS) if file != MAIN]
setup(
    ext_modules=[Extension("gdbext._native", list(map(str, ENGINE)), py_limited_api=True)],
    scripts=[str(MAIN)],
    cmdclass={"build_ext": BuildNative, "build_scripts": BuildExecutable},
    options={"bdist_wheel": {"py_limited_api": "cp38"}},
    verbose=0,  # so that an error is not buried under a line for each file copied
)
