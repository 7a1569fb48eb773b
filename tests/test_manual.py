"""The manual's links lead somewhere, its names exist, and its examples run.

test_ci_recipes.py runs the recipes of ci.md.
"""

import argparse
import json
import re
import shlex
import shutil
import sys

import pytest

from gdbext.commands import COMMANDS
from gdbext.commands.parser import parser_for
from gdbext.paths import INSTALLED
from support import crashpad
from support.archives import deb_of
from support.collector import Collector
from support.cores import crash
from support.guides import GUIDES, assert_shows, follow
from support.markdown import FENCE, links_of
from support.sample_logs import SAMPLES
from support.servers import free_port
from support.tools import PROGRAMS, ROOT, gdbext, report, run, shell

FILES = (ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md")))
PAGES = {page.name: page for page in FILES}
CALL = re.compile(r"(?<![\w/.=-])gdbext ([a-z]+\b.*)")
# These change the machine, need another kind of one, or serve for ever. They are only parsed.
BLOCKS_NOT_RUN = re.compile(r"sudo|pytest|postgresql:|conan install|aarch64-linux")
LINES_NOT_RUN = re.compile(
    r"docker save|pip install|journalctl|coredumpctl info|--webhook|cpython_layouts|\bPID\b|\[PATH"
)
PAGES_NOT_RUN = (
    *(guide.name for guide in GUIDES),  # test_guides_work_word_for_word runs these
    "generated-code.md",
    "README.md",
    "CHANGELOG.md",
    "install.md",
    "performance.md",
    "licences.md",
    "limits.md",
)


def blocks(page, *languages):
    found = FENCE.findall(PAGES[page].read_text())
    return [text for language, text in found if language in languages]


def prose(page):
    return FENCE.sub("", PAGES[page].read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def options_of(parser):
    for action in parser._actions:
        yield from action.option_strings
        if isinstance(action, argparse._SubParsersAction):
            for each in action.choices.values():
                yield from options_of(each)


OPTIONS = {name: set(options_of(parser_for(name, name))) for name in COMMANDS}


@pytest.mark.parametrize("page", PAGES)
def test_links_resolve(page):
    for link in links_of(PAGES[page].read_text()):
        path, _, anchor = link.partition("#")
        target = PAGES[page].parent / (path or page)
        assert target.exists(), link
        assert not anchor or anchor in anchors(target.name), link


@pytest.mark.parametrize("page", PAGES)
def test_command_lines_parse(page):
    is_run = PAGES[page] in GUIDES
    for block in blocks(page, "sh", "yaml", *["console"] * (not is_run)):
        lines = re.sub(r"\\\n|\n +(?=-[-a-z])", " ", block)
        for call in CALL.findall(re.sub(r"(?m)(^|\s)#.*", "", lines)):
            name, *arguments = shlex.split(re.split(r"[)|;&<>]|'$", call)[0])
            parser_for(name, name).parse_args(arguments)
    for code in re.findall(r"`([^`]+)`", prose(page)):
        for call in CALL.findall(code):
            name, *words = re.findall(r"[\w-]+", call.partition(" -- ")[0].partition(")")[0])
            assert {word for word in words if word.startswith("--")} - {"--"} <= OPTIONS[name], code


def test_the_page_of_commands_is_current(tmp_path):
    run(sys.executable, "-B", ROOT / "scripts/generate_commands.py", tmp_path / "page")
    assert PAGES["commands.md"].read_text() == (tmp_path / "page").read_text(), "run make generate"


def test_the_manual_names_every_option_and_only_real_variables():
    manual = "".join(page.read_text() for page in PAGES.values())
    missing = set().union(*OPTIONS.values()) - set(re.findall(r"(?<!\w)--?[a-z][\w-]*", manual))
    assert missing <= {"-h", "--help", "--output"}
    files = [*ROOT.glob("csrc/**/*.[ch]"), *ROOT.glob("gdbext/**/*.*"), ROOT / "setup.py"]
    source = "".join(file.read_text(errors="replace") for file in files)
    conan = {f"GDBEXT_{name.upper()}" for name in re.findall(r"user\.gdbext:(\w+)", manual)}
    assert set(re.findall(r"GDBEXT_\w+", manual)) - conan <= set(re.findall(r"GDBEXT_\w+", source))


@pytest.mark.parametrize("guide", GUIDES, ids=lambda guide: guide.name)
def test_guides_work_word_for_word(guide, tmp_path):
    demo = shutil.copytree(ROOT / "docs/demo", tmp_path / "demo")
    env = {"HOME": tmp_path, "XDG_STATE_HOME": tmp_path, "no_proxy": "*"}
    follow(guide, lambda script: run("bash", "-c", script, cwd=demo, env=env).stdout)


def test_the_readme_shows_the_demos_report(tmp_path):
    (shown,) = (block for block in blocks("README.md", "") if block.startswith("(gdb)"))
    assert_shows(shown, run(ROOT / "docs/demo/run", tmp_path).stdout)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A folder with each file that an example names."""
    folder = tmp_path_factory.mktemp("manual")
    shutil.copy(PROGRAMS / "manual" / "app.c", folder)
    shell(
        "cc -g -O2 -finstrument-functions app.c -o app; cp app test\n"
        "mkdir -p symbols build dist cores srv/symbols .github crashpad/completed\n"
        "for place in symbols build dist; do cp app $place; done\n"
        "echo '* @org/shop' > .github/CODEOWNERS; touch known-crashes.txt other.ini\n"
        "echo 'add_test(app ./app)' > CTestTestfile.cmake",
        folder,
    )
    crash(folder, "./app", env={"LD_PRELOAD": INSTALLED["tracer"]})
    shell("zstd -q core; cp core.zst cores", folder)
    shell("mkdir job; cp core job/core.12; zip -qrm artifact job; tar cf image.tar app", folder)
    deb_of(folder / "symbols", folder / "shop-dbgsym.ddeb")
    minidump = crashpad.crash(folder / "crashpad", folder / "app")
    minidump.rename(minidump.with_name("6ca71b74.dmp"))
    shell("ulimit -c 0; gdbext run --report-timeout 0 -- ./app 2> crash.log", folder, status=None)
    crashes = "".join(SAMPLES[name][0] for name in ("gdb", "rust", "faulthandler"))
    (folder / "service.log").write_text(crashes)
    (folder / "issue-comment.md").write_text(f"It fails:\n```\n{SAMPLES['gdb'][0]}```\n")
    shell(
        "cp app shop; mkdir test-logs; cp service.log test-logs\n"
        "sed 's/^/2027-01-02T10:00:00Z stderr F /' crash.log > pod.log",
        folder,
    )
    gdbext("symbols", "publish", "symbols", "--to", "srv/symbols", cwd=folder)
    gdbext("collector", "token", "--data", "srv/crashes", "--role", "read", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def server(project):
    with Collector(project / "collector", "--jobs", 1) as collector:
        yield collector


def on_this_machine(script, folder, server):
    """With the test's own folders and server in place of the example's."""
    port, token = free_port(), server.tokens["admin"]
    for pattern, replacement in (
        (r"https://(token:TOKEN@)?[\w.]+", server.url),
        (r"=(\.\.\.|(READ_)?TOKEN)", f"={token}"),
        (r"serve --data", f"serve --port {port} --data"),
        (r":8420", f":{port}"),
        (r"/srv/|~/shop/(?=\.github)", lambda found: f"{folder}/{'srv/' * (found[0] == '/srv/')}"),
        (r"/var/lib/systemd/coredump", "cores"),
        (r"/var/log/pods/\S+", "pod.log"),
    ):
        script = re.sub(pattern, replacement, script)
    assert set(re.findall(r"\w+://([\w.]*)", script)) <= {"127.0.0.1"}, script
    return script


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page not in PAGES_NOT_RUN and blocks(page, "sh", "console")]
)
def test_shell_examples_run(page, project, server, tmp_path):
    typed = (re.findall(r"^\$ (.*)", each, re.MULTILINE) for each in blocks(page, "console"))
    env = dict.fromkeys(("CONAN_HOME", "XDG_STATE_HOME", "HOME"), tmp_path)
    env.update(SUMMARY=tmp_path / "summary", FAILURES=tmp_path / "failures", no_proxy="*")
    for block in (*blocks(page, "sh"), *map("\n".join, typed)):
        if BLOCKS_NOT_RUN.search(block):
            continue
        lines = block.replace("\\\n", " ").splitlines()
        script = "\n".join(line for line in lines if not LINES_NOT_RUN.search(line))
        # A crash is what these examples are about: as a signal, for gdbext, and for CTest.
        watch = """
            ulimit -c 0
            trap 'status=$?; case $status in 4|8|139) ;; *) echo "$status: $BASH_COMMAND";; esac \\
                >> "$FAILURES"' ERR
            trap 'for job in $(jobs -p); do kill $job; done; wait' EXIT
        """
        env["FAILURES"].write_text("")
        script = watch + on_this_machine(script, project, server)
        done = run("bash", "-c", script, cwd=project, env=env, status=None)
        assert not env["FAILURES"].read_text(), done.stderr


@pytest.mark.parametrize("page", ["report.md", "fingerprints.md"])
def test_python_examples_run(page, project):
    (block,) = blocks(page, "python")
    run(sys.executable, "-c", block, cwd=project)


def test_the_handlers_and_the_stores_build_examples(tmp_path):
    for target in ("app", "shop", "cart"):
        (tmp_path / f"{target}.c").write_text(blocks("handler.md", "c")[0])
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.21)\nproject(shop C)\n"
        "foreach(target app shop cart)\nadd_executable(${target} ${target}.c)\nendforeach()\n"
        + blocks("handler.md", "cmake")[0]
        + "target_link_libraries(shop gdbext::handler)\n"
        + "target_link_libraries(cart gdbext::handler)\n"
        + re.sub(r"https://\S+", f"{tmp_path}/store", blocks("symbol-store.md", "cmake")[0])
    )
    build = 'cmake -B build -Dgdbext_DIR="$(gdbext path cmake)"; cmake --build build; build/app'
    shell(f"{build}; cmake --install build --prefix dist", tmp_path)
    gdbext("symbols", "verify", "dist", "--symbols", "store", cwd=tmp_path)


def test_the_files_that_are_shown_can_be_read(project, tmp_path):
    def saved(page, language, start):
        (text,) = (each for each in blocks(page, language) if each.startswith(start))
        (tmp_path / page).write_text(text)
        return tmp_path / page

    report(project / "core", "--config", saved("fingerprints.md", "ini", "# Never"))
    gdbext("triage", project / "core", "--known", saved("triage.md", "", "# Known"), status=4)
    assert "Catalog::price" in report(saved("handler.md", "", "gdbext/1"))["fingerprint"]["title"]
    assert json.loads(blocks("collector.md", "json")[0])["schema"] == 1
