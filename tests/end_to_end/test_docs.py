import re
import shutil
import sys
from pathlib import Path

import pytest

from support.doc_pages import commands_of, run_commands
from support.installs import activated, clean_environment, copy_checkout
from support.paths import ROOT

README = ROOT / "README.md"
PAGES = sorted(ROOT.glob("docs/**/*.md"))
WITH_EXAMPLES = [page for page in PAGES if "```sh\n" in page.read_text()]
PROGRAMS = Path(sys.executable).parent
HERE = activated(PROGRAMS)


@pytest.mark.slow
@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.stem)
def test_page(page, tmp_path):
    run_commands(commands_of(page.read_text()), tmp_path, HERE)


@pytest.mark.slow
@pytest.mark.usefixtures("go")
def test_readme_in_a_fresh_clone(tmp_path):
    """Only pip and make run in the clone. CI has run `make test` just before."""
    commands = [c for c in commands_of(README.read_text()) if not re.match(r"make test\s", c)]
    in_clone = [command for command in commands if command.startswith(("pip ", "make "))]
    assert any(command.startswith("make demo") for command in in_clone)
    variables = clean_environment(tmp_path / "venv")
    run_commands(in_clone, copy_checkout(tmp_path / "clone"), variables)
    shutil.rmtree(tmp_path / "clone")
    run_commands([c for c in commands if c not in in_clone], tmp_path, variables)


@pytest.mark.slow
@pytest.mark.usefixtures("go")
def test_readme_shows_what_its_first_search_prints(tmp_path):
    """The README trims the ends of lines, and writes `...` for the start of a path."""
    search = next(c for c in commands_of(README.read_text()) if c.startswith("brklab fuzz"))
    shown = README.read_text().partition("```text\n")[2].partition("```")[0]
    run_commands([search.replace("# exits", "> printed # exits")], tmp_path, activated(PROGRAMS))
    printed = (tmp_path / "printed").read_text()
    parts = [line.rpartition("...")[2].strip() for line in shown.splitlines()]
    assert parts
    assert [part for part in parts if part not in printed] == []


def without_blocks(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def links_of(page):
    return re.findall(r"\]\(([^):]+)\)", re.sub(r"`.*?`", "", without_blocks(page)))


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", without_blocks(page), flags=re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def resolves(link, page):
    name, _, anchor = link.partition("#")
    file = page.parent / name if name else page
    return file.exists() and (not anchor or anchor in anchors_of(file))


@pytest.mark.parametrize("page", [README, *PAGES], ids=lambda page: page.stem)
def test_links_lead_to_files_and_headings(page):
    assert [link for link in links_of(page) if not resolves(link, page)] == []


def test_the_readme_lists_every_page():
    assert set(PAGES) <= {ROOT / link for link in links_of(README)}


def test_files_variables_and_long_commands_carry_over(tmp_path):
    page = """
```c
/* src/a.c: a file */
int a = '$';
```
```sh
# A comment.
NAME=src/a.c
grep -q absent <<EOF  # exits 1
false
EOF
cat $NAME \\
    > copy.c
```
```text
false
```
"""
    run_commands(commands_of(page), tmp_path, HERE)
    assert (tmp_path / "copy.c").read_text().endswith("int a = '$';\n")


@pytest.mark.parametrize("line", ["false", "true  # exits 1", "(exit 2)  # exits 1"])
def test_a_wrong_status_fails_the_page(line, tmp_path):
    with pytest.raises(AssertionError, match="exit status"):
        run_commands(commands_of(f"```sh\n{line}\ntrue\n```\n"), tmp_path, HERE)
