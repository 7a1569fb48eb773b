"""The manual's code blocks and links."""

import os
import re

from support.tools import ROOT

FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def links_of(text):
    """Those within the manual."""
    return re.findall(r'(?:\]\(|href="|src=")(?!https://)([^)"]+)', FENCE.sub("", text))


def assert_has_the_manual(folder):
    for original in (ROOT / "README.md", *ROOT.glob("docs/**/*.*"), ROOT / "docs/demo/run"):
        copy = folder / original.relative_to(ROOT)
        assert copy.read_bytes() == original.read_bytes()
        for link in links_of(copy.read_text()) if copy.suffix == ".md" else ():
            assert (copy.parent / link.partition("#")[0]).exists(), (copy, link)
    assert os.access(folder / "docs/demo/imitate-container", os.X_OK)
