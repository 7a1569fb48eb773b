"""Real C++ fits the terminal and the page, with the program's own frames in view."""

import json
import random
import re
import shutil

import pytest

from gdbext._native import folded_name
from support.browser import open_page
from support.cores import crash
from support.tools import PROGRAMS, functions, gdb, gdbext, on_terminal, report, run

STRING = "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >"
NESTED = f"shop::Cart<std::vector<std::pair<int, {STRING} > > >::add({STRING} const&, int) const"


@pytest.fixture(scope="module")
def core(tmp_path_factory):
    """Of an exception that nlohmann::json throws, below std::function and std::thread."""
    folder = tmp_path_factory.mktemp("templates")
    run("g++", "-g", "-O1", "-std=c++17", PROGRAMS / "report/templates.cc", "-o", folder / "app")
    return shutil.move(crash(folder, "./app", '{"a":'), folder / "core.1")


def rows_of(text):
    return re.findall(r"(?m)^  #\d.*", text)


def test_the_title_is_short_and_names_the_own_function(core):
    title = re.search(r"bug \w+: (.*)", gdbext("report", core, env={"COLUMNS": 500}).stdout)[1]
    assert len(title) <= 100
    assert re.fullmatch(r"nlohmann::detail::parse_error in .*load_order", title)


@pytest.mark.parametrize("width", [80, 100, 120, 200])
def test_frames_fit_and_line_up(core, width):
    text = gdbext("report", core, env={"COLUMNS": width}).stdout
    for stack in text.split("\n\n")[1:]:
        rows = rows_of(stack)
        assert all(len(row) <= width for row in rows), stack
        places = {found.start() for row in rows if (found := re.search(r"\S+:\d+( |$)", row))}
        assert len(places) <= 1, stack
    own = re.search(r"load_order\S.*  templates\.cc:26", text)
    assert sum(-(-len(line) // width) or 1 for line in text[: own.end()].split("\n")) <= 24
    assert re.search(r"\d frames of std::for_each and std::function \(--all shows them\)", text)
    assert re.search(r"\d frames of std::thread ", text)


def test_folded_frames_keep_their_numbers_and_all_keeps_everything(core):
    names = functions(report(core)["threads"][0])
    assert max(len(name or "") for name in names) > 900
    whole = gdbext("report", "--all", core, env={"COLUMNS": 80}).stdout.split("\n\n")[1]
    assert len(rows_of(whole)) == len(names)
    assert all((name or "") in row for name, row in zip(names, rows_of(whole)))
    number = 0
    folded = gdbext("report", core).stdout.split("\n\n")[1]
    for shown, hidden in re.findall(r"(?m)^  #(\d+)|^      (\d+) frames of", folded):
        assert int(shown or number) == number
        number += int(hidden or 1)
    assert number == len(names)


def test_the_programs_own_frames_stand_out(core):
    bold = re.findall(r"\[1;33m(.*?)␛", on_terminal("report", core))
    assert any("load_order" in name for name in bold)
    assert all(name.startswith(("shop::", "main")) for name in bold), bold


def test_gdb_and_triage_take_the_width(core):
    for text in (
        gdb("set width 70", f"crash-report {core}").stdout,
        gdbext("triage", core, env={"COLUMNS": 70}, status=4).stdout,
    ):
        assert max(map(len, rows_of(text))) <= 70
        assert re.search(r"load_order.*templates\.cc:26", text)


def test_a_long_module_leaves_room_for_names(core, tmp_path):
    saved = report(core)
    for frame in saved["threads"][0]["frames"][:-4]:
        frame.update(module="libabsl_synchronization.so.20220623.0.0", file=None, line=None)
    (tmp_path / "saved.json").write_text(json.dumps(saved))
    text = gdbext("report", tmp_path / "saved.json", env={"COLUMNS": 80}).stdout
    assert re.search(r"shop::pricing::load_order\(…\) +libabsl_sync\w+…\+0x\w+\n", text)
    assert max(map(len, rows_of(text))) <= 80


def test_triage_shows_the_threads_of_a_deadlock(tmp_path):
    (tmp_path / "app.c").write_text(
        """#include <pthread.h>
        #include <signal.h>
        #include "settle.h"
        pthread_mutex_t stock;
        void *restock(void *p) { pthread_mutex_lock(&stock); pthread_mutex_lock(&stock); return p; }
        void *watch(void *p) { settle(); kill(getpid(), SIGQUIT); return p; }
        int main() {
            pthread_t thread;
            signal(SIGQUIT, SIG_DFL);
            pthread_create(&thread, 0, watch, 0);
            pthread_create(&thread, 0, restock, 0);
            return pthread_join(thread, 0);
        }"""
    )
    run("gcc", "-g", f"-I{PROGRAMS}", "app.c", "-o", "app", cwd=tmp_path)
    text = gdbext("triage", crash(tmp_path, "./app"), status=4).stdout
    assert re.search(r"(?s)Thread \d+.*stock.*restock +app\.c:5", text)


def test_the_page_has_file_and_line_in_view(core, tmp_path):
    gdbext("triage", core, "-o", tmp_path / "page.html", status=4)
    with open_page(tmp_path / "page.html") as page:
        stack = page.find_element("css selector", ".fold[open] pre")
        assert stack.get_property("scrollWidth") <= stack.get_property("clientWidth")
        assert "load_order" in stack.find_element("tag name", "strong").text
        assert "templates.cc:26" in stack.text


@pytest.mark.parametrize(
    ("name", "width", "folded"),
    [
        (NESTED, 300, NESTED),
        (
            NESTED,
            90,
            "shop::Cart<std::vector<std::pair<int, std::string>>>::add(std::string const&, int) "
            "const",
        ),
        (NESTED, 70, "shop::Cart<std::vector<…>>::add(std::string const&, int) const"),
        (NESTED, 50, "shop::Cart<…>::add(std::string const&, int) const"),
        (NESTED, 30, "shop::Cart<…>::add(…)"),
        (NESTED, 18, "…::Cart<…>::add(…)"),
        ("llvm::ModuleToFunctionPassAdaptor::run(int)", 20, "…PassAdaptor::run(…)"),
        (NESTED, 12, "…::add(…)"),
        ("a::operator< <std::pair<int, int> >(int, long)", 22, "a::operator< <…>(…)"),
        ("a::Box<long long>::operator->() const", 24, "a::Box<…>::operator->()"),
        ("f(int, int)::{lambda(char, char)#1}::operator()(char, char) const", 44,
         "f(…)::{lambda(…)#1}(…)"),
        ("<shop::Cart<u64, u64> as core::ops::Drop>::drop", 42,
         "<shop::Cart<…> as core::ops::Drop>::drop"),
        ("net/http.(*Server).Serve", 20, "….(*Server).Serve"),
        ("Handler.run.<locals>.step", 20, "….run.<locals>.step"),
        ("größe_der_bestellung", 8, "größe_d…"),
    ],
)  # fmt: skip
def test_what_a_name_gives_up_first(name, width, folded):
    assert folded_name(name, width) == folded


def test_any_name_fits():
    chance = random.Random(5)
    pieces = [*"<>(){}[],.& ", "::", "a", "é", "operator", " const", "->", "std::__cxx11::", STRING]
    for _ in range(5000):
        name = "".join(chance.choices(pieces, k=chance.randrange(40)))
        width = chance.randrange(2, 60)
        assert len(folded_name(name, width)) <= width, name
        assert folded_name(name, len(name)) == name
    assert len(folded_name("a<" * 100_000 + "b::" * 100_000, 40)) <= 40
