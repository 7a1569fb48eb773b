"""What a run has to say about single files."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from typing import Callable, NamedTuple, Sequence, TypeVar

from gdbext.errors import Error, Status
from gdbext.explain import explain
from gdbext.store.base import StoreFailure

T = TypeVar("T")

WORKERS = 8
NO_BUILD_ID = "has no build ID; link it with -Wl,--build-id, or in Go do not set -buildid"
NO_DEBUG_INFORMATION = "has no debug information; compile it with -g and link it without -s"


class Finding(NamedTuple):
    path: str
    message: str
    status: Status = Status.INCOMPLETE  # DONE for a mere remark


def for_each(
    items: Sequence[T],
    work: Callable[[T], list[Finding]],
    path_of: Callable[[T], str],
    tick: Callable[[int, int], None],
) -> list[Finding]:
    """Work on several items at once. One's failure is a finding; only the store's ends the run."""

    def attempt(item: T) -> list[Finding]:
        try:
            return work(item)
        except StoreFailure:
            raise
        except (Error, OSError) as error:
            return [Finding(path_of(item), explain(error), Status.ERROR)]

    findings: list[Finding] = []
    with ThreadPoolExecutor(WORKERS) as pool:
        for done, result in enumerate(pool.map(attempt, items), 1):
            findings += result
            tick(done, len(items))
    return findings
