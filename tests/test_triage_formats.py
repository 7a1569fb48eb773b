"""Each format, read by a real consumer, with names that are full of markup."""

import json
import os
from html.parser import HTMLParser

import junitparser
import pytest
from selenium.webdriver.common.by import By

from support.browser import open_page
from support.shop import build_shop, leave_cores
from support.tools import gdbext, report, run

MARKUP = (
    "</pre></script><img src=x onerror=alert(1)>|a\\|`b` *c* _d_ [e](f) ~~g~~ &lt; ]]> www.h.io"
)
RAW, SHOWN = "\x1b[2J\x01\n\ufffe\udcff", r"\x1b[2J\x01\n\ufffe\xff"
NAME = f"odd{MARKUP}{RAW}"


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """A folder with out.FORMAT for a new bug, a known one, one with odd names, and a failure."""
    folder = tmp_path_factory.mktemp("formats")
    bugs = ["total", "total", "preview", "add", "add"]
    cores = leave_cores(build_shop(folder), folder / "cores", bugs)
    env = {"XDG_CACHE_HOME": folder / "cache"}
    odd = report(cores / "core.0.total", env=env)
    odd["fingerprint"].update(id="0123456789abcdef", title=NAME)
    odd["crash"]["message"] = NAME
    odd["threads"][0]["frames"][0]["function"] = NAME[:48] + RAW  # a longer one would be folded
    odd["threads"].append({**odd["threads"][0], "tid": 1, "crashed": False})
    (cores / "odd.json").write_text(json.dumps(odd))
    (cores / os.fsdecode(b"core.<b>|\xff\n")).touch()
    known = report(cores / "core.0.total", env=env)["fingerprint"]["id"]
    (folder / "known").write_text(f"{known} SHOP-7 {MARKUP}\n")
    (folder / "CODEOWNERS").write_text("/src/cart/ @shop/cart\n")
    outputs = [word for each in ("json", "xml", "md", "html") for word in ("-o", f"out.{each}")]
    options = ("--known", "known", "--owners", "CODEOWNERS", *outputs, "--format", "text")
    done = gdbext("triage", "cores", *options, cwd=folder, env=env, status=4)
    (folder / "out.txt").write_text(done.stdout)
    return folder


def test_text_and_json(written):
    text = (written / "out.txt").read_text()
    assert text.startswith("6 dumps, 3 bugs: 2 new, 1 known. 1 file could not be read.")
    assert f"#0  {NAME[:48]}{SHOWN}" in text
    assert text.replace("\n", "").isprintable()
    assert text.index("NEW") < text.index("\nknown")
    assert json.loads((written / "out.json").read_bytes())["groups"][2]["title"] == NAME


def test_junit(written):
    (suite,) = junitparser.JUnitXml.fromfile(str(written / "out.xml"))
    assert (suite.tests, suite.failures, suite.skipped, suite.errors) == (4, 2, 1, 1)
    new, odd, known, failed = suite
    kinds = [type(case.result[0]).__name__ for case in suite]
    assert kinds == ["Failure", "Failure", "Skipped", "Error"]
    assert "@shop/cart" in new.result[0].message
    assert "cart_add" in new.result[0].text
    assert odd.name == f"0123456789abcdef odd{MARKUP}{SHOWN}"
    assert f"SHOP-7 {MARKUP}" in known.result[0].message
    assert failed.name == r"cores/core.<b>|\xff\n"


def test_no_dumps_is_a_passing_test(tmp_path):
    xml = gdbext("triage", tmp_path, "--format", "junit").stdout
    ((case,),) = junitparser.JUnitXml.fromstring(xml.encode())
    assert case.is_passed


class Page(HTMLParser):
    def __init__(self, markdown):
        super().__init__()
        self.tags, self.texts = [], []
        extensions = ("-e", "table", "-e", "strikethrough", "-e", "autolink")
        self.feed(run("cmark-gfm", "--unsafe", *extensions, markdown).stdout)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, text):
        self.texts.append(text)


def test_markdown(written):
    page = Page(written / "out.md")
    ours = "h2 h3 p table thead tbody tr th td strong code details summary ul li pre"
    assert set(page.tags) == set(ours.split())
    assert (page.tags.count("td"), page.tags.count("strong")) == (3 * 6, 2)
    assert page.texts.count(f"odd{MARKUP}{SHOWN}") == 3  # the table, the summary, the message
    assert f"SHOP-7 {MARKUP}" in page.texts
    assert r"cores/core.<b>|\xff\n" in page.texts


def test_markdown_fits_a_job_summary(written, tmp_path):
    result = json.loads((written / "out.json").read_bytes())
    group = result["groups"][2]
    result["groups"] = []
    for number in range(500):
        id = f"{number:016x}"
        example = {**group["example"], "fingerprint": {**group["example"]["fingerprint"], "id": id}}
        result["groups"].append({**group, "id": id, "title": "*" * 5000, "example": example})
    result["failed"] = [{"path": f"{number}", "error": "|" * 5000} for number in range(500)]
    (tmp_path / "many.json").write_text(json.dumps(result))
    markdown = gdbext("triage", tmp_path / "many.json", "--format", "markdown", status=4).stdout
    assert len(markdown.encode()) < 1 << 20
    assert "500 bugs" in markdown
    assert markdown.count("more are left out here") == 3


def test_html(written):
    with open_page(written / "out.html") as page:

        def find(selector):
            return page.find_elements(By.CSS_SELECTOR, selector)

        def shown(selector):
            return [each.text for each in find(selector) if each.is_displayed()]

        def brightness():
            colour = find("body")[0].value_of_css_property("background-color")
            return int(colour.partition("(")[2].partition(",")[0])

        assert shown(".count") == ["3", "2", "1"]
        assert shown(".title")[2] == f"odd{MARKUP}{SHOWN}"
        assert not find("img, b, [src], [href]")
        assert r"cores/core.<b>|\xff\n" in shown("#failed code")

        find("#only-new")[0].click()
        assert shown(".count") == ["2", "1"]
        find("#search")[0].send_keys("ONERROR cart.c")
        assert (shown(".count"), shown("#shown")) == (["1"], ["1 of 3 shown"])

        find("[id='0123456789abcdef'] > summary")[0].click()
        assert len(shown("pre")) == 1
        next(each for each in find(".fold > summary") if each.text == "Thread 1").click()
        assert [NAME[:40] in text for text in shown("pre")] == [True, True]

        for scheme in ("light", "dark"):
            features = [{"name": "prefers-color-scheme", "value": scheme}]
            page.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
            assert (brightness() > 128) == (scheme == "light")
        find("#theme")[0].click()
        assert brightness() > 128


def test_formats_pair_with_outputs_in_order(tmp_path):
    def written(*options, status=0):
        return gdbext("triage", ".", *options, cwd=tmp_path, status=status).stdout

    assert (
        written("--format", "text", "--format", "junit", "-o", "a", "-o", "b.md") == "No dumps.\n"
    )
    assert (tmp_path / "a").read_text().startswith("<?xml")
    assert (tmp_path / "b.md").read_text().startswith("## Crash triage")
    assert written("-o", "c", "--format", "json") == ""
    assert json.loads((tmp_path / "c").read_text()) == {
        "schema": 1,
        "groups": [],
        "failed": [],
    }
    assert written("-o", "e.html", "--format", "text") == "No dumps.\n"
    written("--format", "text", "--format", "json", status=2)
    assert written("-o", "absent/d.xml", "--format", "text", "-o", "-", status=1) == "No dumps.\n"
