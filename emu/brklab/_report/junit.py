"""A result as JUnit XML: a suite for each target, and a test for each check and each proof."""

from xml.etree import ElementTree

from brklab._checks.findings import Result, Run
from brklab._report.finding import finding_text
from brklab._report.summary import proof_text
from brklab._text import printable


def _suite(run: Run, guest: str) -> ElementTree.Element:
    name = printable(f"{run.guest or guest} on {run.target}")
    suite = ElementTree.Element("testsuite", name=name, errors="0")
    classname = name.replace(".", "_")  # Jenkins takes what is before a dot for a package
    for check in run.checks:
        case = ElementTree.SubElement(suite, "testcase", classname=classname, name=check)
        if found := [finding for finding in run.findings if finding.check == check]:
            failure = ElementTree.SubElement(
                case, "failure", type=check, message=printable(found[0].message)
            )
            failure.text = "\n\n".join(finding_text([(run.target, finding)]) for finding in found)
        elif any(finding.check == check for finding in run.known):
            ElementTree.SubElement(case, "skipped", message="known from the baseline")
    for proof in run.proofs or ():
        name = printable(f"proof of {proof.function}")
        case = ElementTree.SubElement(suite, "testcase", classname=classname, name=name)
        if not proof.complete:  # a fault already fails the test of its check
            ElementTree.SubElement(case, "skipped", message=printable(proof_text(proof)))
    case = ElementTree.SubElement(suite, "testcase", classname=classname, name="outcome")
    if run.failure:
        ElementTree.SubElement(case, "failure", message=printable(run.failure))
    for key, path in ("tests", "testcase"), ("failures", "*/failure"), ("skipped", "*/skipped"):
        suite.set(key, str(len(suite.findall(path))))
    return suite


def as_junit(result: Result, guest: str) -> bytes:
    root = ElementTree.Element("testsuites", name="brklab")
    root.extend([_suite(run, guest) for run in result.runs])
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, "utf-8", xml_declaration=True)
    return document + b"\n"
