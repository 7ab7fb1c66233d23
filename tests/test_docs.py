"""The statements in the docs that a test can check."""

import re

import pytest
from helpers import ROOT, nmtkit

from nmtkit.recipe.loading import find_recipe, load_recipe

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]


def test_the_page_of_recipe_keys_is_current():
    wanted = nmtkit("train", "--keys").ok().out
    assert (DOCS / "reference/recipe-keys.md").read_text() == wanted, (
        "run: nmtkit train --keys > docs/reference/recipe-keys.md"
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def test_each_row_of_table_3_is_a_recipe_of_its_own():
    rows = re.findall(r"^\| \w+ \| `(\w+\.\w+=.*?)` \|", (DOCS / "tasks/paper.md").read_text(), re.MULTILINE)
    recipes = {str(load_recipe(find_recipe("wmt14-en-de-base"), row.split()).dump()) for row in ["", *rows]}
    assert len(recipes) == 20


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_flag_in_a_command_is_in_its_help(page):
    text = page.read_text().replace("\\\n", " ")
    for block in re.findall(r"```sh\n(.*?)```", text, re.DOTALL):
        for line in re.findall(r"\bnmtkit ([^|#\n]+)", block):
            words = line.split()
            command = words[:2] if words[0] in ("plot", "import", "export") else words[:1]
            command = [word for word in command if not word.startswith("-")]
            known = re.findall(r"--[\w-]+", nmtkit(*command, "--help").ok().out)
            assert {word for word in words if word.startswith("--")} <= set(known), line


def test_the_readme_lists_each_page():
    readme = (ROOT / "README.md").read_text()
    for page in DOCS.rglob("*.md"):
        assert f"({page.relative_to(ROOT)})" in readme
