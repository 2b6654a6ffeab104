"""Lines of guest source that a comment marks."""


def marked_line(source, mark):
    lines = source.read_text().splitlines()
    [number] = (n for n, line in enumerate(lines, 1) if line.endswith(f"/* {mark} */"))
    return number


def places(run):
    return [(finding.check, finding.line) for finding in run.findings]
