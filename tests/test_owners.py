"""CODEOWNERS by GitHub's and GitLab's rules, and the way from a build's paths to a repository's."""

import random
import shutil
import time

import pytest

from gdbext.triage.codeowners import CodeOwners
from gdbext.triage.owners import Owners
from support.shop import build_shop, by_function, leave_cores, triage
from support.tools import gdbext, run


@pytest.mark.parametrize(
    ("pattern", "owned", "others"),
    [
        ("*", ["a", "a/b/c"], []),
        ("*.c", ["a.c", "x/y/a.c"], ["a.cc", "a.C"]),
        ("/build/logs/", ["build/logs/a", "build/logs/x/a"], ["x/build/logs/a", "build/logs"]),
        ("docs/*", ["docs/a.md"], ["docs/x/a.md", "x/docs/a.md"]),
        ("apps/", ["apps/a", "x/apps/y/a"], ["apps", "myapps/a"]),
        ("**/logs", ["logs/a", "x/y/logs/z/a"], ["x/logs2/a"]),
        ("src/**/net/*.c", ["src/net/a.c", "src/x/y/net/a.c"], ["src/net/x/a.c"]),
        ("/src/**", ["src/a", "src/x/a"], ["src", "x/src/a"]),
        ("src/net", ["src/net", "src/net/a.c"], ["x/src/net/a.c", "src/network.c"]),
        ("/*", ["a.c"], ["x/a.c"]),
        ("a?.c", ["ab.c"], ["a/.c", "a.c"]),
        (r"my\ files/", ["my files/a"], ["my/a"]),
        (r"/app/\[id\]/", ["app/[id]/a"], ["app/i/a"]),
        ("c++/a#b", ["c++/a#b"], ["cc/a#b"]),
    ],
)
def test_patterns(pattern, owned, others):
    rules = CodeOwners(f"{pattern} @team")
    assert [path for path in owned + others if rules.of(path)] == owned


def test_the_last_rule_counts_and_faulty_lines_are_skipped():
    rules = CodeOwners(
        "\ufeff* @all\r\n# /src/ @no\r\n\r\n  /src/\t@a/b  c@example.com # not @this\r\n"
        "/src/free/\n!src/x.c @no\nsrc/*.[ch] @no\n/src/ nobody\n"
    )
    assert rules.of("README") == ("@all",)
    assert rules.of("src/x.c") == ("@a/b", "c@example.com")
    assert rules.of("src/free/x.c") == ()
    assert [number for number, _ in rules.skipped] == [6, 7, 8]


def test_patterns_agree_with_git(tmp_path):
    """GitHub follows .gitignore, but for a final `/*`."""
    run("git", "init", "-q", tmp_path)
    rng = random.Random(2)
    paths = sorted(
        {"/".join(rng.choices(["a", "b", "ab", "a.c"], k=rng.randint(1, 4))) for _ in range(200)}
    )
    for _ in range(80):
        body = "/".join(rng.choices(["a", "b", "*", "**", "a*", "?", "*.c"], k=rng.randint(1, 3)))
        pattern = rng.choice(["", "/"]) + body + rng.choice(["", "/"])
        if pattern.endswith("/*"):
            continue
        (tmp_path / ".gitignore").write_text(pattern)
        ignored = run("git", "check-ignore", *paths, cwd=tmp_path, status=None).stdout.split()
        rules = CodeOwners(f"{pattern} @team")
        assert [path for path in paths if rules.of(path)] == ignored, pattern


GITLAB = """\
* @admin
[README Owners]
README.md @one @two
internal/README.md @four
^[Database Team][2] @db @group/sub/team
model/db/
model/db/setup.md @docs misspelt
!*.lock
/model/db/a.lock @late
[readme owners] @@maintainer
\\#notes
*.[ch]
"""


@pytest.mark.parametrize(
    ("path", "owners"),
    [
        ("README.md", "@admin @one @two"),
        ("x/internal/README.md", "@admin @four"),
        ("model/db/README.md", "@admin @one @two @db @group/sub/team"),
        ("model/db/setup.md", "@admin @docs"),
        ("model/db/a.lock", "@admin"),
        ("#notes", "@admin @@maintainer"),
        ("README.md/a.c", "@admin @@maintainer"),
    ],
)
def test_gitlab_sections(path, owners):
    rules = CodeOwners(GITLAB)
    assert (rules.of(path), rules.skipped) == (tuple(owners.split()), [])


def test_a_large_file_is_read_quickly():
    forms = ("/src/m%d/", "*.x%d", "**/t%d/*.c", "/src/*/f%d.c")
    text = "".join(f"{forms[n % 4] % n} @team{n}\n" for n in range(100_000))
    started = time.process_time()
    owners = Owners(CodeOwners(text))
    for n in range(0, 800, 4):
        assert owners.of_files([f"/ci/src/m{n}/a.c"]) == (f"@team{n}",)
    assert time.process_time() - started < 3


RULES = "* @all\n/src/ @core\n/src/net/ @net\nbuild/ @release\n/python/shop/ @python\n"


@pytest.mark.parametrize(
    ("files", "owner"),
    [
        (["/home/ci/build/7/src/net/a.c"], "@net"),
        (["/usr/src/app/src/net/a.c"], "@net"),
        (["/w/out/../src/a.c"], "@core"),
        (["../../src/net/a.c"], "@net"),
        (["/usr/include/boost/a.c", "/w/_deps/z-src/src/a.c", "/w/src/net/a.c"], "@net"),
        (["/w/tool.c", "/w/src/a.c"], "@all"),
        (["/usr/include/a.h"], None),
    ],
)
@pytest.mark.parametrize("checked_out", [True, False])
def test_any_build_folder(files, owner, checked_out, tmp_path):
    for name in ("src/net/a.c", "src/a.c", "tool.c") if checked_out else ():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    owners = Owners(CodeOwners(RULES), str(tmp_path) if checked_out else None)
    assert owners.of_files(files) == ((owner,) if owner else ())


def test_a_checkout_tells_own_files_from_others(tmp_path):
    for name in ("src/net/a.c", "python/shop/cart.py", "tool.c"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    owners = Owners(CodeOwners(RULES), str(tmp_path))
    assert owners.of_files(["/opt/zlib/src/inflate.c", "/w/src/net/a.c"]) == ("@net",)
    assert owners.of_files(["/build/tool.c"]) == ("@all",)
    assert owners.of_files(["net/a.c"]) == ("@net",)
    packages = "/venv/lib/python3.12/site-packages"
    assert owners.of_files([f"{packages}/x/tool.c", f"{packages}/shop/cart.py"]) == ("@python",)


def test_owners_of_real_crashes_built_elsewhere(tmp_path):
    cores = leave_cores(build_shop(tmp_path / "agent"), tmp_path / "cores", ["total", "add", "pay"])
    checkout = tmp_path / "checkout"
    shutil.copytree(tmp_path / "agent" / "src", checkout / "src")
    (checkout / ".github").mkdir()
    rules = checkout / ".github" / "CODEOWNERS"
    rules.write_text("* @all\n/src/cart/ @shop/cart ann@example.com\nagent/ @no\na nobody\n")
    groups = by_function(triage(cores, "--owners", rules))
    assert {name: group["owners"] for name, group in groups.items()} == {
        "cart_total": ["@shop/cart", "ann@example.com"],
        "cart_add": ["@shop/cart", "ann@example.com"],
        "complain": ["@all"],
    }
    assert "CODEOWNERS:4: skipped" in gdbext("triage", cores, "--owners", rules, status=4).stderr
    assert "correct --owners" in gdbext("triage", cores, "--owners", "absent", status=1).stderr
