"""The heap page: one offline HTML file in which address runs up and time runs across.

`timeline` turns events into tables, `folds` lays out the address axis, `table` packs the numbers
and `document` wraps them in the scripts that draw them. `outcomes` adds the table of `verify`.
"""

from brklab._report.page.document import write_comparison, write_page

__all__ = ["write_comparison", "write_page"]
