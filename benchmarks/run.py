"""Run the benchmarks: all of them, or those named.

Each `bench_NAME(folder)` in workloads/ is one. Its folder is kept, so inputs are built once.
"""

import importlib
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
# Workloads crash their programs the way the tests do.
sys.path.append(str(HERE.parent / "tests"))


def main() -> None:
    from harness import WORK

    benchmarks = {
        name[len("bench_") :]: function
        for file in sorted(HERE.glob("workloads/*.py"))
        for name, function in vars(importlib.import_module(f"workloads.{file.stem}")).items()
        if name.startswith("bench_")
    }
    names = sys.argv[1:] or list(benchmarks)
    if not set(names) <= set(benchmarks):
        sys.exit(f"choose from: {' '.join(benchmarks)}")
    for name in names:
        (WORK / name).mkdir(parents=True, exist_ok=True)
        benchmarks[name](WORK / name)


if __name__ == "__main__":
    main()
