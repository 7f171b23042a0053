"""The manual stays true: generated pages are fresh, and links, flags and annotations exist."""

import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
REFERENCE = ROOT / "docs" / "reference"

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_generated_pages_are_fresh():
    # A process of its own, because other tests register metrics of theirs.
    command = [sys.executable, "-m", "scripts.write_reference", "--check"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@each_page
def test_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES if "docs" in page.parts[-3:] and page.name not in readme] == []


@each_page
def test_the_flags_in_commands_exist(page):
    known = set(re.findall(r"--[a-z][\w-]*", "".join(each.read_text() for each in REFERENCE.glob("*.md"))))
    commands = re.findall(r"(?:^|`|\$ )moksu ([^`|#\n]*)", page.read_text(), flags=re.MULTILINE)
    used = {flag for command in commands for flag in re.findall(r"(?<= )--[a-z][\w-]*", command)}
    assert used - known - {"--help"} == set()


@each_page
def test_the_metrics_exist(page):
    known = (REFERENCE / "metrics.md").read_text()
    named = re.findall(r"`(moksu_[a-z_]*[a-z])(?:_bucket|_count|_sum)?[`{]", page.read_text())
    assert [name for name in named if f"`{name}`" not in known] == []


def test_no_public_class_name_is_used_twice():
    sources = Path(__file__).parent.parent.glob("src/**/*.py")
    names = Counter(
        name for path in sources for name in re.findall(r"^class ([A-Z]\w*)", path.read_text(), re.M)
    )
    assert [name for name, uses in names.items() if uses > 1] == []
