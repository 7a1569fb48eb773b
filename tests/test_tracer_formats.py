"""The output formats of `gdbext calls`, read by the programs that they are for."""

import json
import re
from collections import Counter
from xml.etree import ElementTree

import pytest
from selenium.webdriver.common.by import By

from support.browser import open_page
from support.tools import gdbext, run
from support.tracing import builder, by_function, calls, paths, record

HOSTILE = '</script><img src=x>"\\;&lt;\x1b[31m@@'


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    return builder(tmp_path_factory.mktemp("programs"))


@pytest.fixture(scope="module")
def trace(build, tmp_path_factory):
    arguments = ("fib", 12, "even", 5, "rest", 30)
    return record(tmp_path_factory.mktemp("run"), build("known.c"), *arguments)[0]


def output(trace, name, *options):
    return gdbext("calls", trace, "--format", name, *options).stdout


def test_text(trace):
    text = re.sub(r"[\d.]+ [mun]?s\b", "T", re.sub(r" +", " ", output(trace, "text")))
    assert re.match(r"known \(pid \d+\): 474 calls in 1 thread, T in all\n", text)
    for line in (
        " 465 T T fib (recursive)\n",
        " 3 T T is_even (recursive)\n 3 T T is_odd\n",
        " 232 fib -> fib ",
        " 12 direct fib\n 6 mutual is_even (3), is_odd (3)\n",
        " main > fib x12\n",
    ):
        assert line in text
    assert "and 4 more (--top 0 shows all)" in output(trace, "text", "--top", 2)
    expanded = output(trace, "text", "--recursion", "expand")
    assert len(re.findall(r"s +fib$", expanded, re.M)) == 12


def test_folded_stacks_hold_all_the_time(trace):
    profile = calls(trace)
    weights = dict(line.rsplit(" ", 1) for line in output(trace, "folded").splitlines())
    assert {path.replace(";", "/") for path in weights} == set(paths(profile))
    assert sum(map(int, weights.values())) == by_function(profile, "total_ns")["main"]


def timeline_paths(document):
    found, stack = Counter(), []
    for event in document["traceEvents"]:
        if event["ph"] == "X":
            start = round(event["ts"] * 1000)
            end = start + round(event["dur"] * 1000)
            while stack and stack[-1][1] <= start:
                stack.pop()
            assert not stack or end <= stack[-1][1], "Perfetto needs calls to nest"
            stack.append((event["name"], end))
            found["/".join(name for name, _ in stack)] += 1
    return found


def test_the_timeline_nests_like_the_tree(trace):
    assert timeline_paths(json.loads(output(trace, "chrome"))) == paths(calls(trace))
    filtered = json.loads(output(trace, "chrome", "--function", "rest"))
    assert timeline_paths(filtered) == {"rest": 1, "rest/nap": 1}


def test_a_full_timeline_keeps_the_long_calls_and_says_so(build, tmp_path):
    limit = {"GDBEXT_TRACE_TIMELINE": 1000}
    trace, _ = record(tmp_path, build("known.c"), "fib", 27, "rest", 10, env=limit)
    done = gdbext("calls", trace, "--format", "chrome")
    found = timeline_paths(json.loads(done.stdout))
    assert found["main"] == found["main/fib"] == found["main/rest/nap"] == 1
    assert f"holds {sum(found.values()):,} of 635,624 calls" in done.stderr
    assert trace.stat().st_size < 3_000_000


def drawn_texts(trace):
    svg = run("dot", "-Tsvg", input=output(trace, "dot")).stdout
    return [text.text.strip() for text in ElementTree.fromstring(svg).findall(".//{*}text")]


def test_graphviz_draws_the_graph(trace):
    assert {"fib", "465 calls", "464", "is_odd", "nap"} <= set(drawn_texts(trace))


def boxes(page):
    return {box.text: box for box in page.find_elements(By.CSS_SELECTOR, "#graph button")}


def test_the_flame_graph_in_a_browser(trace, tmp_path):
    gdbext("calls", trace, "--format", "flame", "-o", tmp_path / "flame.html")
    total = by_function(calls(trace), "total_ns")
    with open_page(tmp_path / "flame.html") as page:
        whole = boxes(page)["main"].rect["width"]
        width = boxes(page)["nap"].rect["width"]
        assert width / whole == pytest.approx(total["nap"] / total["main"], abs=0.005)
        page.find_element(By.ID, "search").send_keys("NAP")
        share = f"{100 * total['nap'] / total['main']:.1f}%"
        assert page.find_element(By.ID, "matched").text == f"{share} matched"
        boxes(page)["nap"].click()
        assert boxes(page)["nap"].rect["width"] == whole
        assert boxes(page)["nap"].get_attribute("title").startswith("nap in known: 1 call, ")
        page.find_element(By.ID, "reset").click()
        assert boxes(page)["nap"].rect["width"] == width
        assert page.execute_script("return performance.getEntriesByType('resource')") == []


def test_names_stay_text_in_every_format(build, tmp_path):
    program = tmp_path / '<b>"&\x1b'
    rename = ("--strip-debug", "--remove-section=.note.gnu.build-id", "--redefine-sym")
    run(
        "objcopy",
        *rename,
        f"nap={HOSTILE}",
        build("known.c", "gcc -O0"),
        program,
    )
    trace, _ = record(tmp_path, program, "rest", 5)
    name = next(name for name in by_function(calls(trace)) if name.startswith("</script>"))
    shown = name.replace("\x1b", "\\x1b")
    assert "\x1b" in name
    assert "\x1b" not in output(trace, "text")
    assert f"main;rest;{shown.replace(';', ':')} " in output(trace, "folded")
    assert f"main/rest/{name}" in timeline_paths(json.loads(output(trace, "chrome")))
    assert shown in drawn_texts(trace)
    gdbext("calls", trace, "--format", "flame", "-o", tmp_path / "flame.html")
    with open_page(tmp_path / "flame.html") as page:
        assert shown in boxes(page)
        assert page.find_element(By.TAG_NAME, "h1").text.startswith('<b>"&\\x1b (pid')
        assert page.find_elements(By.CSS_SELECTOR, "img, b") == []
