import re
import sys
from pathlib import Path

import pytest

from support.doc_pages import commands_of, run_commands
from support.installs import activated, clean_environment, copy_checkout
from support.paths import ROOT

README = ROOT / "README.md"
PAGES = sorted(ROOT.glob("docs/**/*.md"))
WITH_EXAMPLES = [page for page in PAGES if "```sh\n" in page.read_text()]
HERE = activated(Path(sys.executable).parent)


@pytest.mark.slow
@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.stem)
def test_page(page, tmp_path):
    run_commands(commands_of(page.read_text()), tmp_path, HERE)


@pytest.mark.slow
def test_readme_in_a_fresh_clone(tmp_path):
    """CI has run `make test` just before."""
    commands = [c for c in commands_of(README.read_text()) if not re.match(r"make test\s", c)]
    assert any(command.startswith("make demo") for command in commands)
    run_commands(commands, copy_checkout(tmp_path / "clone"), clean_environment(tmp_path / "venv"))


@pytest.mark.parametrize("page", [README, *PAGES], ids=lambda page: page.stem)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.DOTALL)
    links = re.findall(r"\]\(([^):#]+)[)#]", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []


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
