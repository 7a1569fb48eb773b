"""A small repository, its build, and the cores that a night of its tests leaves."""

import json
import shutil

from support.cores import crash
from support.tools import PROGRAMS, gdbext, shell

NIGHT = ("total", "total", "preview", "total", "add", "add", "pay", "ship")


def build_shop(folder, flags="-O0"):
    """Builds out of the source tree, so that the recorded paths have `..` in them."""
    for name, place in (("shop.c", "src"), ("cart.c", "src/cart")):
        (folder / place).mkdir(parents=True, exist_ok=True)
        shutil.copy(PROGRAMS / "triage" / name, folder / place)
    (folder / "build").mkdir()
    shell(f"gcc -g {flags} ../src/shop.c ../src/cart/cart.c -o shop", folder / "build")
    return folder / "build" / "shop"


def leave_cores(program, folder, bugs=NIGHT):
    """Leaves folder/core.N.BUG for each bug."""
    folder.mkdir(parents=True)
    for number, bug in enumerate(bugs):
        crash(folder, program, bug, env={"SECRET": "hunter2"}).rename(folder / f"{number}.{bug}")
    (folder / "output.txt").unlink(missing_ok=True)
    for core in list(folder.iterdir()):
        core.rename(folder / f"core.{core.name}")
    return folder


def triage(*arguments, status=4, **options):
    done = gdbext("triage", "--format", "json", *arguments, status=status, **options)
    return json.loads(done.stdout)


def by_function(result):
    """The groups, by the function that their titles name first."""
    return {group["title"].split(" in ")[-1].split(" <")[0]: group for group in result["groups"]}
