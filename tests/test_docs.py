"""The code in the README and the manual runs as it stands, and their links lead somewhere."""

import re
import shlex

import pytest

from tests.helpers import ROOT, command, python, quick_and_long

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|toml|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
WITH_CODE = [page for page in PAGES if re.search("```(python|toml)", page.read_text("utf-8"))]
QUICK = [page for page in WITH_CODE if page.stem == "README"]


@pytest.mark.parametrize("page", quick_and_long(WITH_CODE, *QUICK), ids=lambda page: page.name)
def test_the_code_runs(page, tmp_path):
    """A block that starts with a file's name is saved under it. The other Python is one script."""
    script, commands = "", []
    for language, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        if named := re.match(r"# (\w+\.(py|toml))\n", code):
            (tmp_path / named[1]).write_text(code, encoding="utf-8")
        elif language == "python":
            script += code
        else:
            commands += re.findall(r"^jaxbandits (.*\.toml.*)", code, re.MULTILINE)
    assert script or commands
    assert "RunWarning" not in python("-c", script, cwd=tmp_path).stderr
    for line in commands:
        command(*shlex.split(line, comments=True), cwd=tmp_path)


def test_links_lead_to_files_and_headings():
    for page in PAGES:
        for name, anchor in re.findall(r"\]\(([^)#:]*)#?([\w-]*)\)", page.read_text("utf-8")):
            target = page.parent / (name or page.name)
            assert target.exists(), f"{page.name} links to {name}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
                assert anchor in [
                    re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings
                ], page.name
