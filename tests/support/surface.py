"""The public surface as plain lines. Run this file at a release to record that release's."""

import inspect

import click
import msgspec

import brklab
from brklab._cli import brklab as root


def _command_lines(name, command):
    yield name
    for index, parameter in enumerate(command.params):
        if isinstance(parameter, click.Argument):
            yield f"{name} argument {index}"
        else:
            form = "" if parameter.is_flag else " VALUE" + "..." * parameter.multiple
            yield from (f"{name} {flag}{form}" for flag in parameter.opts)
    for child in command.list_commands(None) if isinstance(command, click.Group) else ():
        yield from _command_lines(f"{name} {child}", command.get_command(None, child))


def _function_lines(name, function):
    yield f"{name}()"
    for index, each in enumerate(inspect.signature(function).parameters.values()):
        place = "" if each.kind in (each.KEYWORD_ONLY, each.VAR_KEYWORD) else f" at {index}"
        default = "" if each.default is each.empty else f" = {each.default!r}"
        yield f"{name}({each.name}{default}){place}"


def _class_lines(name, value):
    fields = value.__struct_fields__ if issubclass(value, msgspec.Struct) else ()
    keys = getattr(value, "__optional_keys__", ())
    yield name
    yield from (f"{name}.{field}" for field in (*fields, *keys) if not field.startswith("_"))
    for member, thing in vars(value).items():
        if isinstance(thing, property) and not member.startswith("_"):
            yield f"{name}.{member}"
        elif inspect.isfunction(thing) and (member == "__call__" or not member.startswith("_")):
            yield from _function_lines(f"{name}.{member}", thing)


def surface():
    lines = set(_command_lines("brklab", root))
    for name in brklab.__all__:
        value = getattr(brklab, name)
        lines.update((_class_lines if inspect.isclass(value) else _function_lines)(name, value))
    return lines


if __name__ == "__main__":
    print("\n".join(sorted(surface())))
