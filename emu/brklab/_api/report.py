"""`report`."""

from brklab._api.outputs import guarding
from brklab._errors import BrklabError
from brklab._files import PathLike
from brklab._report.page import write_page
from brklab._report.page.timeline import EVENT_LIMIT
from brklab._trace.file import holds_more_than, read_trace


def report(trace: PathLike, output: PathLike) -> None:
    """Draw a saved trace as one offline HTML page."""
    with guarding(output):
        if holds_more_than(trace, EVENT_LIMIT):
            raise BrklabError(f"{trace}: a page is limited to {EVENT_LIMIT:,} events")
        write_page(output, read_trace(trace))
