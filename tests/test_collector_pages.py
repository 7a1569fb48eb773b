"""The collector's pages, in Chromium."""

import contextlib
import json
import os
import shlex

import pytest
from selenium.common.exceptions import WebDriverException
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

from support.browser import open_page
from support.collector import Collector, Shop, system_libc
from support.oncall import Orders, Team
from support.servers import wait_until
from support.tools import run

MARKUP = "<img src=x>'\"</td>"


@pytest.fixture(scope="module")
def collector(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    shop, unpublished = Shop(folder / "shop"), Shop(folder / "other", "-O1")
    with Collector(folder / "data", "--owners", shop.codeowners) as collector:
        collector.publish(shop.program, system_libc())
        collector.upload(unpublished.core("total"), "3.0")
        for bug, count, version in (("total", 5, "1.0"), ("pay", 3, "1.1"), ("add", 2, MARKUP)):
            for _ in range(count):
                collector.upload(shop.core(bug), version.replace(" ", "%20"))
        yield collector


def find(page, selector):
    return page.find_elements(By.CSS_SELECTOR, selector)


def texts(page, selector):
    return [element.text for element in find(page, selector)]


def follow(page, selector):
    page.execute_script("window.left = true")
    find(page, selector)[0].click()

    def has_arrived():
        with contextlib.suppress(WebDriverException):  # a script fails if its page goes meanwhile
            return page.execute_script("return !window.left && document.readyState == 'complete'")

    wait_until(has_arrived, "the next page")


def look(page, name):
    """TEST_SCREENSHOTS=FOLDER keeps a picture of each page."""
    assert page.execute_script("return document.body.scrollWidth <= innerWidth")
    if "TEST_SCREENSHOTS" in os.environ:
        page.save_screenshot(f"{os.environ['TEST_SCREENSHOTS']}/{name}.png")


def test_from_the_list_of_bugs_to_gdb(collector, tmp_path):
    (tmp_path / "blank.html").touch()
    with open_page(tmp_path / "blank.html") as page:
        page.get(f"{collector.url}/?sort=count")
        find(page, "[name=token]")[0].send_keys(collector.tokens["admin"])
        follow(page, "#login")
        assert texts(page, "td.count") == ["5", "3", "2", "1"]
        assert find(page, ".plot")[0].accessible_name == "11 crashes in 90 days"
        assert find(page, ".plot rect")[0].size["height"] > 10
        look(page, "bugs")
        follow(page, "#by-recent")
        assert texts(page, "td.count") == ["2", "3", "5", "1"]

        def counts(q="", **choices):
            page.get(collector.url)
            find(page, "[name=q]")[0].send_keys(q)
            for name, value in choices.items():
                Select(find(page, f"[name={name}]")[0]).select_by_visible_text(value)
            follow(page, "#filter")
            return texts(page, "td.count")

        assert counts("CART.c total") == ["5"]
        assert counts(owner="@org/cart") == ["5", "2"]
        assert counts(version=MARKUP) == ["2"]
        follow(page, "a.title")
        assert "<b>|`x`_[y](z)" in texts(page, "#message")[0]
        assert not find(page, "img, main b:not(figcaption b)")
        assert "cart.c:13" in texts(page, ".stack")[0]
        find(page, "[name=owners]")[0].send_keys("@ana, bo@example.com")
        follow(page, "#assign")
        assert texts(page, "#owners") == ["@ana bo@example.com (assigned)"]
        follow(page, "#resolve")
        look(page, "bug")

        command = shlex.split(texts(page, ".command")[0])
        folder = {"behavior": "allow", "downloadPath": str(tmp_path)}
        page.execute_cdp_cmd("Browser.setDownloadBehavior", folder)
        find(page, "#dumps a")[0].click()
        wait_until((tmp_path / command[-1]).exists, "the download")
        read = f"{collector.url}={collector.tokens['read']}"
        servers = {"DEBUGINFOD_URLS": collector.url, "GDBEXT_READ_TOKENS": read}
        opened = run(*command, "--batch", "--ex", "bt", cwd=tmp_path, env=servers)
        assert "cart_add (items=11)" in opened.stdout

        follow(page, "#assign")
        assert "@org/cart" in texts(page, "#owners")[0]
        assert counts(state="resolved") == ["2"]
        follow(page, "nav a:nth-of-type(4)")
        assert texts(page, "#builds td:nth-child(3)") == ["3.0"]
        look(page, "symbols")
        follow(page, "#logout")
        page.get(collector.url)
        assert texts(page, "h1") == ["Log in"]


def send_event(team, build, bug, **event):
    """As a Sentry SDK would, with the core in place of a minidump."""
    items = (
        ({"type": "event"}, json.dumps(event).encode()),
        ({"type": "attachment", "attachment_type": "event.minidump"}, build.core(bug)),
        ({"type": "attachment", "filename": "app.log"}, b"<script>"),
    )
    body = json.dumps({"event_id": event["event_id"]}).encode() + b"\n"
    for head, content in items:
        body += json.dumps({**head, "length": len(content)}).encode() + b"\n" + content + b"\n"
    assert team.ask("/api/1/envelope/", "POST", body).status == 200
    team.settle()


def test_the_on_calls_day_on_a_phone(tmp_path):
    (tmp_path / "blank.html").touch()
    orders, event_id = Orders(tmp_path / "orders"), "0c6f3a52-9d41-4e0b-8a77-1b2c3d4e5f60"
    with Collector(tmp_path / "data", "--jobs", 1) as site, open_page(
        tmp_path / "blank.html"
    ) as page:
        team = Team(site, "shop")
        team.publish(orders, "--release", "2.0", "--commit", "abc1234")
        context = {"tags": {"region": MARKUP}, "user": {"id": "u7"}, "timestamp": 1_700_000_000}
        crumbs = [{"message": MARKUP, "data": {"url": "x" * 150}}]
        send_event(team, orders, "account", event_id=event_id, breadcrumbs=crumbs, **context)
        team.send(orders.core("coupon"), machine="kiosk")
        other = team.send(orders.core("ship"), "1.0")["bug"]

        phone = {"width": 360, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        page.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
        page.get(f"{site.url}/crashes/{event_id}")
        find(page, "[name=token]")[0].send_keys(team.token)
        follow(page, "#login")
        assert texts(page, "#crashed")[0].startswith("2023-11-14 22:13:20 UTC")
        assert texts(page, "#release, #user, #tags dd") == ["2.0 abc1234", "u7", MARKUP]
        assert MARKUP in texts(page, "#breadcrumbs")[0] and not find(page, "img")
        attached = team.ask(find(page, "#files a")[-1].get_dom_attribute("href"))
        assert (attached.body, attached.headers.get_content_type()) == (
            b"<script>",
            "application/octet-stream",
        )
        look(page, "phone-crash")

        def submit(button, **fields):
            for name, text in fields.items():
                find(page, f"[name={name}]")[0].clear()
                find(page, f"[name={name}]")[0].send_keys(text)
            follow(page, button)

        follow(page, "#bug")
        assert "order->customer->account->limit" in texts(page, "#source mark")[0]
        assert texts(page, "#count, #machines, #users") == ["2", "1", "1"]
        follow(page, "#tags .share a")
        assert len(find(page, "#crashes tbody tr")) == 1
        submit("#filter", user="u8")
        assert "No crash matches." in texts(page, "main p")
        follow(page, "h1 a")
        submit("#comment", text=MARKUP)
        submit("#ticket", ticket="javascript:alert(1)")
        assert texts(page, "blockquote") == [MARKUP] and not find(page, "img, #linked a")
        look(page, "phone-bug")
        submit(".split")
        assert texts(page, "#count") == ["1"]
        submit("#merge", into=other)
        assert texts(page, "h1, #count") == ["abort in shop::give_up", "2"]
        submit(".unmerge")
        submit("#ignore")
        assert texts(page, "#state, #until") == ["IGNORED", "until it has 11 crashes"]
        submit("#resolve", release="2.1")
        assert "Ana resolved it in 2.1" in texts(page, "#history")[0]

        for path in ("/crashes", "/symbols", "/failed", "/?tag=region", "/releases"):
            page.get(site.url + path)
            look(page, f"phone-{path.strip('/?')}")
        assert texts(page, ".new, .stopped") == ["2", "1", "1", "0"]
        follow(page, ".stopped a")
        assert texts(page, "a.title") == ["abort in shop::give_up"]


def test_forms_need_their_key(collector):
    kind = {"Content-Type": "application/x-www-form-urlencoded"}

    def post(path, body, cookie, **headers):
        return collector.ask("POST", path, None, body, {**kind, "Cookie": cookie, **headers})

    def key_in(reply):
        return "csrf=" + reply.text.partition('name="csrf" value="')[2].partition('"')[0]

    form = collector.ask("GET", "/login", None)
    visitor, token = form.headers["Set-Cookie"].split(";")[0], collector.tokens["admin"]
    assert post("/login", f"token={token}", visitor).status == 403
    upload = f"{key_in(form)}&token={collector.tokens['upload']}"
    assert post("/login", upload, visitor).status == 401
    login = post("/login?next=//elsewhere.invalid", f"{key_in(form)}&token={token}", visitor)
    assert login.headers["Location"] == "/"
    assert "HttpOnly" in login.headers["Set-Cookie"]
    cookie = login.headers["Set-Cookie"].split(";")[0]

    key = key_in(collector.ask("GET", "/", None, headers={"Cookie": cookie}))
    path = f"/bugs/{collector.groups()[0]['id']}/reopen"
    assert post(path, "", cookie).status == post(path, key_in(form), cookie).status == 403
    assert post(path, key, cookie, **{"Sec-Fetch-Site": "same-site"}).status == 403
    assert post(path, key, cookie).status == post("/logout", key, cookie).status == 303
    assert post(path, key, cookie).status == 401
