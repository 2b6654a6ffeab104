"""Filling in the templates of pages and reproducers."""

from brklab._text import printable


def render(template: str, /, **values: object) -> str:
    """`template` is a path below this package. In an HTML file, every value is escaped."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    is_page = template.endswith(".html")
    environment = Environment(
        loader=PackageLoader("brklab._report", "."),
        autoescape=is_page,
        keep_trailing_newline=not is_page,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=StrictUndefined,
    )
    environment.filters |= {"printable": printable, "number": "{:,}".format}
    return environment.get_template(template).render(values)
