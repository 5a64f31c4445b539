"""Tests that the docs' examples run, that the generated pages are current, and that links resolve."""

import json
import re
from pathlib import Path

import pytest

from dispatch.scenario import reference as scenario_reference
from scripts import api_reference
from tests.examples import read_code_blocks, run_examples

ROOT = Path(__file__).parents[1]
DOCS_DIRECTORY = ROOT / "docs"
README_PATH = ROOT / "README.md"
PAGES_WITH_EXAMPLES = [
    "own-data",
    "own-policy",
    "methods",
    "studies",
    "report",
    "stationarity",
    "walkthrough",
    "prices",
    "shared-rides",
    "experiments",
    "serving",
]
FILE_LINK_PATTERN = re.compile(r"\]\((?!http)([^)#]+)")
HEADING_LINK_PATTERN = re.compile(r"\]\((?!http)([^)#]*)#([^)]+)")
HEADING_PATTERN = re.compile(r"^#+ (.+)", re.MULTILINE)


def read_page(path):
    return path.read_text(encoding="utf-8")


def list_anchors(path):
    """Return the anchor that GitHub generates for each heading of the page at `path`."""
    headings = HEADING_PATTERN.findall(read_page(path))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page_name", PAGES_WITH_EXAMPLES)
@pytest.mark.long
def test_examples_run_in_empty_directory(page_name, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(DOCS_DIRECTORY / f"{page_name}.md", cli)


def test_readme_policy_example_prints_plausible_answer_rate(capsys):
    [code] = [block.code for block in read_code_blocks(README_PATH) if block.language == "python"]
    exec(code, {"__name__": "__main__"})
    answer_rate = float(capsys.readouterr().out.split()[0])
    assert 0.5 < answer_rate < 1


def test_scenario_reference_matches_generator_output():
    actual = read_page(DOCS_DIRECTORY / "scenarios.md")
    expected = scenario_reference.render_reference() + "\n"
    assert actual == expected


def test_api_reference_matches_generator_output():
    actual = read_page(DOCS_DIRECTORY / "api.md")
    expected = api_reference.render_reference() + "\n"
    assert actual == expected


def test_api_reference_lists_released_names():
    released_api = json.loads(read_page(ROOT / "tests" / "released" / "0.3.0" / "api.json"))
    page = read_page(DOCS_DIRECTORY / "api.md")
    missing_names = []
    for qualified_name in released_api["names"]:
        module_name, _, name = qualified_name.partition(":")
        if module_name not in ("dispatch", *api_reference.SUMMARY_MODULES):
            continue  # Other pages document these modules.
        class_name, _, member_name = name.partition(".")
        if member_name:
            is_listed = member_name in api_reference.PUBLIC_MEMBERS[f"{module_name}.{class_name}"].split()
        else:
            is_listed = f"### {name}\n" in page or f"| `{name}` |" in page
        if not is_listed:
            missing_names.append(qualified_name)
    assert missing_names == []


def test_api_reference_omits_documented_member_that_is_not_public(monkeypatch):
    monkeypatch.setitem(api_reference.PUBLIC_MEMBERS, "dispatch.History", "source target rules")
    assert "| `source_values` |" not in api_reference.render_reference()


def test_api_reference_rejects_unknown_public_member(monkeypatch):
    monkeypatch.setitem(api_reference.PUBLIC_MEMBERS, "dispatch.History", "source unknown")
    with pytest.raises(ValueError, match=r"dispatch\.History\.unknown, which is missing"):
        api_reference.render_reference()


def test_relative_links_point_to_existing_files():
    pages = [README_PATH, *DOCS_DIRECTORY.glob("*.md")]
    links = [(page, target) for page in pages for target in FILE_LINK_PATTERN.findall(read_page(page))]
    broken_links = [(page.name, target) for page, target in links if not (page.parent / target).exists()]
    assert links
    assert broken_links == []


def test_anchor_links_point_to_existing_headings():
    for page in [README_PATH, ROOT / "CHANGELOG.md", *DOCS_DIRECTORY.glob("*.md")]:
        for file_name, anchor in HEADING_LINK_PATTERN.findall(read_page(page)):
            target_page = page.parent / file_name if file_name else page
            assert anchor in list_anchors(target_page), (page.name, file_name, anchor)
