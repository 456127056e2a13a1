"""The manual hangs together: its links, its contents and its reference."""

import re
import runpy

from tests.support import ROOT


def test_links_lead_somewhere():
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", page.read_text("utf-8")):
            linked = page.parent / target if target else page
            assert linked.exists(), f"{page.name}: {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
                assert anchor in anchors, f"{page.name}: {target}#{anchor}"


def test_the_readme_links_every_page():
    linked = set(re.findall(r"\]\(docs/([^)#]+)", (ROOT / "README.md").read_text("utf-8")))
    assert {page.name for page in (ROOT / "docs").glob("*.md")} - linked == set()


def test_the_api_reference_is_what_the_docstrings_give():
    reference = runpy.run_path(str(ROOT / "docs/build.py"))["reference"]()
    assert reference == (ROOT / "docs/api.md").read_text("utf-8"), "run `make docs`"
    assert " at 0x" not in reference
    assert str(ROOT) not in reference
