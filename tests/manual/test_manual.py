"""The manual is current, its links lead somewhere, and its tutorial works."""

import csv
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.mail import make_email

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def check(*options):
    command = [sys.executable, "-m", "manual", "--check", *options]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def without_code_blocks(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", without_code_blocks(page))
    return {re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings}


def links(page):
    """The file and the anchor of each relative link."""
    for target in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", without_code_blocks(page)):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def exists(path, anchor):
    return path.exists() and (not anchor or anchor in anchors(path))


@pytest.mark.slow
def test_the_generated_pages_are_current():
    result = check()

    assert result.returncode == 0, result.stderr


@pytest.mark.slow
def test_the_check_names_a_page_that_is_out_of_date(tmp_path):
    folder = shutil.copytree(ROOT / "docs/reference", tmp_path / "reference")
    (folder / "limits.md").write_text("# Limits\n")

    result = check("--folder", folder)

    assert result.returncode == 1
    assert "limits.md" in result.stderr
    assert (folder / "limits.md").read_text() == "# Limits\n"


def test_every_link_and_anchor_resolves():
    broken = [(page.name, *link) for page in PAGES for link in links(page) if not exists(*link)]

    assert broken == []


def test_every_page_and_picture_is_linked_from_another_page():
    linked = {path for page in PAGES for path, _ in links(page) if path != page}

    assert {*(ROOT / "docs").rglob("*.md"), *(ROOT / "docs").rglob("*.png")} - linked == set()


def test_every_page_that_the_source_names_exists():
    sources = [path for path in ROOT.iterdir() if path.is_file() and path.suffix != ".md"]
    for folder in [ROOT / "templates", *(each.parent for each in ROOT.glob("*/__init__.py"))]:
        sources += [path for path in folder.rglob("*") if path.suffix in (".py", ".html", ".js")]
    named = {
        (path.name, *found)
        for path in sources
        for found in re.findall(
            r"(?<![\w/])(docs/[\w/-]+\.md)#?([\w-]*)", path.read_text("utf-8", "replace")
        )
    }

    assert named
    assert [each for each in named if not exists(ROOT / each[1], each[2])] == []


@pytest.mark.slow
def test_the_tutorial_leads_to_a_table(spark, imap_account, tmp_path):
    tutorial = (ROOT / "docs/tutorial.md").read_text("utf-8")
    blocks = dict(re.findall(r"(?s)```(csv|yaml)\n(.*?)```", tutorial))
    (tmp_path / "nav.yaml").write_text(blocks["yaml"])
    imap_account.deliver(make_email("Daily NAV", attachments={"nav.csv": blocks["csv"].encode()}))
    spark.connect(imap_account, "ops")

    for line in re.findall(r"(?m)^spark (?!connect|serve)(.*)", tutorial):
        printed = spark(*shlex.split(line.replace("nav.yaml", str(tmp_path / "nav.yaml")))).stdout
    spark("workflow", "run", "Daily NAV")

    rows = csv.DictReader(printed.lstrip("\ufeff").splitlines())
    assert sorted((row["Fund"], row["NAV"]) for row in rows) == [
        ("Asia Equity", "131.0942"),
        ("Global Macro", "104.2817"),
    ]
    assert len(spark.export("NAV")) == 2
