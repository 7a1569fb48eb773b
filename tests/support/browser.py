"""A real headless Chromium for looking at local files. It resolves no host name."""

import contextlib
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.chrome.service import Service

ARGUMENTS = (
    "--headless=new",
    # Tests often run as root in a container, where Chromium's sandbox cannot start.
    "--no-sandbox",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)


@contextlib.contextmanager
def open_page(file, width=1280, height=900):
    """Yield a Selenium driver that shows the file. Any console error fails the test."""
    options = webdriver.ChromeOptions()
    options.binary_location = "/usr/bin/chromium"
    for argument in (*ARGUMENTS, f"--window-size={width},{height}"):
        options.add_argument(argument)
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    # With the driver's path given, Selenium does not go looking for one to download.
    with webdriver.Chrome(options=options, service=Service("/usr/bin/chromedriver")) as page:
        page.get(Path(file).resolve().as_uri())
        yield page
        errors = page.get_log("browser")
        assert not errors, errors
