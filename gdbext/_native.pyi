from os import PathLike
from typing import Any, Callable, NewType, Sequence, overload

from typing_extensions import TypeAlias

from gdbext.model import Fingerprint, Frame, Report, Site, Thread
from gdbext.noise import Noise
from gdbext.reports.live import LiveProcess

_Path: TypeAlias = str | PathLike[str]
_Progress: TypeAlias = Callable[[str, int, int], None] | None
_Session = NewType("_Session", object)
_Members = NewType("_Members", object)
# function, file, module, module's path, build ID, offset, repeat, trust, in a handler,
# never returns, folder, generated, code hash
_Frame: TypeAlias = tuple[
    str | None,
    str | None,
    str | None,
    str | None,
    str | None,
    int,
    int,
    str | None,
    bool,
    bool,
    str | None,
    bool,
    str | None,
]

def build_id(path: _Path, /) -> str | None: ...
def open_session(
    *,
    symbols: Sequence[_Path],
    sysroot: _Path | None,
    offline: bool,
    system_debug: str | None,
    use_recorded_paths: bool,
    fetcher: str,
    servers: list[tuple[str, str | None]],
    noise: Noise,
    progress: _Progress,
    withheld: Sequence[str],
    local_sources: bool,
) -> _Session: ...
def take_stdout_error() -> bool: ...
def close_session(session: _Session, /) -> None: ...
def report(
    session: _Session,
    source: _Path | LiveProcess,
    with_environment: bool,
    all_modules: bool,
    python_variables: bool,
    progress: _Progress,
    /,
) -> Report | bytes:
    """Bytes are the content of a saved report."""

@overload
def report_all(
    session: _Session, source: _Path, with_environment: bool, progress: _Progress, /
) -> list[Report] | bytes:
    """Like `report`, for each crash of a log."""

@overload
def report_all(
    session: _Session, source: None, with_environment: bool, progress: _Progress, /
) -> list[Report] | bytes | int:
    """Reads standard input. If that is an archive, returns the descriptor of a file with it."""

def core_attributes(path: _Path, /) -> dict[str, str]:
    """What systemd-coredump has recorded on the file."""

def merged_frames(thread: Thread, /) -> tuple[Frame, ...]: ...
def guilty_index(thread: Thread, /) -> int:
    """The index of the frame to look at first: the innermost in the program's own code."""

def find_sources(
    session: _Session, report: Report, most: int, progress: _Progress, /
) -> tuple[list[tuple[str, str | None]], tuple[str, ...]]:
    """The files of the program's frames, each with a local copy that is known to be of that build;
    and a warning for each download that failed."""

def depends_on_reader(file: str, /) -> bool:
    """Whether a path such as Bazel's /proc/self/cwd/a.c means something else to each process."""

def to_json(value: object, /) -> str:
    """Encode NamedTuples, sequences, dicts and plain values, with one line for each frame."""

def report_text(
    report: Report,
    /,
    colour: bool = False,
    width: int = 0,
    only_summary: bool = False,
    foldable: bool = False,
) -> str: ...

# csrc/render/ documents these.
def access_text(report: Report, /) -> str: ...
def heap_text(report: Report, /) -> str: ...
def printable(text: str, /) -> str: ...
def folded_name(name: str, width: int, /) -> str: ...
def package_label(json: str, /) -> str: ...
def shared_folder(files: Sequence[str], /) -> str: ...
def call_levels(depths: list[int], /) -> list[int]: ...

# A frame's pc and sp, then its caller's pc (0 if it has none) and registers (None if unknown).
_Crossing = tuple[int, int, int, tuple[int | None, ...]]

def crossings(session: _Session, core: _Path, progress: _Progress, /) -> list[_Crossing]:
    """The steps out of each frame in code whose file is missing."""

def unpack(path: _Path, progress: _Progress, /) -> tuple[int, int | None]:
    """Return new descriptors of the plain core and, only if that is damaged, the packed data."""

def unpack_head(path: _Path, /) -> int | None:
    """Return a new descriptor of a large compressed core's start. None for any other file."""

def slim(
    session: _Session, path: _Path, output: int, with_environment: bool, progress: _Progress, /
) -> bool:
    """Write a slim core to a descriptor. Return whether the dump's file was whole."""

def open_members(path: _Path, /) -> _Members | None:
    """None unless the file is a zip or tar archive."""

def next_member(members: _Members, progress: _Progress, /) -> tuple[str | None, int, bool, bool]:
    """Its name (None at the end), a new descriptor of its copy, whether it is a dump, and whether
    the archive has had symbols so far."""

def archive_part(path: _Path, /) -> str:
    """The start of a path such as cores.zip/core.12 that names a file; empty for other paths."""

def unpack_elf_files(
    path: _Path, progress: _Progress, /
) -> tuple[object, list[tuple[str, str]]] | None:
    """An object that keeps the copies in the cache, and each file's name and the path of its copy.
    None if it is no archive, package or image."""

def slim_or_excerpts(
    session: _Session, path: _Path, output: int, with_environment: bool, progress: _Progress, /
) -> bool | list[bytes]:
    """Like `slim`, but for a crash log it returns the lines of each crash."""

def is_whole_dump(path: _Path, /) -> bool: ...
def stand_ins(path: _Path, /) -> list[tuple[bytes, str | None]]:
    """For each module of a slim core: the ELF file that it carries, empty for most; and the path
    that its link map has, if the module has none of its own."""

def fetch(
    session: _Session, build_id: str, what: str, progress: _Progress, /
) -> tuple[str | None, str | None]:
    """The file's path; or else what failed, unless the file is simply absent."""

def site(report: Report, /) -> Site: ...
def fingerprint(
    stacks: list[list[_Frame]],
    kind: str,
    message: str | None,
    program: str | None,
    noise: Noise,
    as_version_2: bool = False,
    waits: list[tuple[str | None, str | None, bool]] = ...,
    /,
) -> tuple[Fingerprint, tuple[str, ...]]:
    """Also the role of each frame, stack after stack."""

def expect_busy_cores() -> None:
    """Has this process decode dumps on one thread from now on."""

def package_of(file: bytes, /) -> bytes:
    """The start of a source path that names a vendored or cached package; empty if none."""

# For gdbext.store, whose inventory module gives the tuples their names.
def inspect_elf(path: str, /) -> tuple[Any, ...]: ...
def listed_file(
    name: str, build_id: str | None, content: int, has_dwarf: bool, has_symtab: bool, /
) -> str: ...
def find_elf_files(root: str, /) -> list[tuple[Any, ...]]: ...
def dwarf_units(path: str, dwz_path: str, with_sources: bool, /) -> list[tuple[Any, ...]]: ...
def split_unit_ids(path: str, /) -> list[int]: ...
def export_split_units(path: str, ids: list[int], folder: str, /) -> None: ...
def export_pieces(debug: str, code: str, dwz: str, output: str, /) -> None: ...
def pieces_header(start: bytes, /) -> tuple[int, int, int, int] | None: ...
def pieces_are_sound(path: str, build_id: str, /) -> bool: ...
def clear_symtab_links(path: str, /) -> None: ...
def same_code(one: str, other: str, /) -> bool: ...
def restore_loaded_bytes(original: str, copy: str, /) -> None: ...
def unloaded_sections(path: str, /) -> list[tuple[str, int]]: ...
def calls(
    session: _Session,
    source: _Path | LiveProcess,
    only: tuple[Sequence[str], Sequence[str], Sequence[str], int],
    fold_recursion: bool,
    timeline: bool,
    progress: _Progress,
    /,
) -> tuple[Any, ...]:
    """The fields of gdbext.trace.model.Calls, with plain tuples in its lists."""

def trace_header() -> bytes:
    """The content of an empty trace file."""

# name, letter, what it takes, its value's name, help, choices
_Option: TypeAlias = tuple[str, str, str, str | None, str | None, tuple[str, ...]]
_Syntax: TypeAlias = tuple[str, _Option, list[_Option]]

def syntax(command: str, /) -> _Syntax | None:
    """A command's description, operand and options; None unless it is one of csrc/cli."""

def run_command(
    command: str,
    words: list[str],
    host: object,
    fetcher: str,
    colour: bool,
    width: int,
    has_target: bool,
    /,
) -> int | None:
    """See gdbext.commands.native."""

def check_output(inputs_then_output: list[str], /) -> None: ...

# csrc/cli/, csrc/settings/ and csrc/io/paths.h document these.
def status_for(fail_on: str | None, crash: bool, new: bool, incomplete: bool, /) -> int: ...
def wants_colour() -> bool: ...
def output_width() -> int: ...
def show_progress(activity: str, done: int, total: int, /) -> None: ...
def load_noise(path: _Path | None, /) -> tuple[tuple[tuple[str, ...], ...], ...]: ...
def caches() -> tuple[str, str]: ...
def servers() -> list[tuple[str, str | None]]: ...
def token_for(url: str, /) -> str | None: ...
def next_step(errno: int, step_for_path: str | None, /) -> str: ...
