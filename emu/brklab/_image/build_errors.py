"""What a compiler's or a linker's complaint means for the user."""

import re

from brklab._errors import BrklabError
from brklab._image.model import demangled
from brklab._image.objects import Names
from brklab._image.sources import Sources
from brklab._image.supplements import MALLOC_FAMILY
from brklab._image.target import Target

_SHOWN_LINES = 20
_ADVICE = {
    "file not found": "Give the folder that holds the header with -I, or use --compile-commands.",
    "undeclared identifier 'end'": "#include <plan9.h> declares `end` and `brk_`.",
    "<inline asm>": "If the assembly is for one CPU, choose that one with --target.",
    "register name": "If the register is one CPU's, choose that one with --target.",
    "byte order mark": "Save the file as UTF-8.",
}


class MissingSymbols(BrklabError):
    """The sources compile, but use `functions` and `variables` that nothing defines."""

    functions: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()


def explained(sources: Sources, target: Target, output: str, names: Names) -> BrklabError:
    name = ", ".join(str(path) for path in sources.files)
    if missing := dict.fromkeys(re.findall(r"undefined (?:hidden )?symbol: (.+)", output)):
        uses = re.findall(r"referenced by (.+?:\d+)", output)
        advice = (
            "Add the file that does with --source; or, in an adapter, name a function under "
            "`stubs` to make it return a constant, a lock's under `lock` and `unlock`, and a "
            "variable under `variables`; or define it away with -D."
        )
        if MALLOC_FAMILY.issuperset(missing):
            advice = (
                "The sources define part of the malloc family, and brklab never mixes its own "
                "malloc with another. Define the rest, or add its file with --source."
            )
        first = f" (first at {uses[0]})" if uses else ""
        error = MissingSymbols(
            f"{name} uses {', '.join(missing)}, which nothing defines{first}.\n{advice}"
        )
        symbols = sorted(each for each in names.lacking if demangled(each) in missing)
        error.functions = tuple(each for each in symbols if each in names.called)
        error.variables = tuple(each for each in symbols if each not in names.called)
        return error
    if twice := dict.fromkeys(re.findall(r"duplicate symbol: (.+)", output)):
        places = " and ".join(re.findall(r"defined at (.+?:\d+)", output)[:2]) or name
        return BrklabError(
            f"{', '.join(twice)} is defined twice, in {places}.\n"
            "Leave one file out; one that another #includes is not a source of its own."
        )
    lines = output.splitlines()[:_SHOWN_LINES]
    lines += [advice for symptom, advice in _ADVICE.items() if symptom in output]
    return BrklabError("\n".join([f"{name} does not compile for {target.name}:", *lines]))
