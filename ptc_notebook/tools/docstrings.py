"""Divide a docstring between a tool's description and its parameters' descriptions.

Only an entry that describes a real parameter is taken out, and griffe reads it. All else stays in the
description as it was written, so no word is lost to a section that a parser does not know.
"""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from ptc_notebook.tools.arguments import underlying

_Style = Literal["google", "numpy", "sphinx"]

_TITLE = r"(?:(?:Other|Keyword) )?(?:Arg|Argument|Param|Parameter|Kwarg|Attribute)s?"
_FIELD = r"[:@](?:param|parameter|arg|argument|key|keyword|type)"
_DEEPER = r"(?:\n*[ ]+\S.*\n)"
_NUMPY_TITLE = r".+\n-{3,} *\n"
_PARAMETER_SECTION = re.compile(
    rf"^(?P<google_title>{_TITLE}: *\n)(?P<google>{_DEEPER}+)"
    rf"|^(?P<numpy_title>{_TITLE} *\n-{{3,}} *\n)(?P<numpy>(?:(?!{_NUMPY_TITLE}).*\n)+)"
    rf"|^(?P<sphinx_title>)(?P<sphinx>(?:{_FIELD} .*\n{_DEEPER}*)+)",
    re.MULTILINE | re.IGNORECASE,
)
_ONE_LINE_SECTION = re.compile(r"(?<!\n)\n+(Returns|Yields|Raises): *\n +(.+)\n(?!\n* )")
_TITLES: dict[_Style, str] = {"google": "Args:\n", "numpy": "Parameters\n----------\n", "sphinx": ""}


@dataclass
class Docstring:
    description: str = ""
    parameters: dict[str, str] = field(default_factory=dict)


def read_docstring(function: Callable[..., Any], parameters: Mapping[str, inspect.Parameter]) -> Docstring:
    """Read the Google, NumPy and Sphinx styles. An object adds its `__call__`'s to its class's."""
    target = underlying(function)
    while isinstance(function, functools.partial):
        function = function.func
    own = _read(inspect.getdoc(function) or "", parameters)
    if target is not type(function).__call__ or not inspect.isfunction(target):
        return own
    text = inspect.cleandoc(target.__doc__ or "")
    of_call = _read(text, parameters)
    return Docstring(
        "\n\n".join(filter(None, [own.description, of_call.description])),
        of_call.parameters | own.parameters,
    )


def _read(text: str, parameters: Mapping[str, inspect.Parameter]) -> Docstring:
    docstring, types = Docstring(), {}

    def is_taken(entry: str, style: _Style) -> bool:
        found = list(_parse(entry, style))
        if not found or not all(name in parameters for name, _, _ in found):
            return False
        for name, kind, description in found:
            said = "\n".join(filter(None, [docstring.parameters.get(name), description]))
            docstring.parameters[name] = said
            # Beside an annotation, the schema states the type. Several words may say more than a type.
            if kind and (
                parameters[name].annotation is inspect.Parameter.empty or (" " in kind and not said)
            ):
                types[name] = kind
        return True

    def what_stays(section: re.Match[str]) -> str:
        style = next(style for style in _TITLES if section[style])
        entries = re.finditer(r"^( *)\S.*\n(?:\n*\1 +\S.*\n)*", section[style], re.MULTILINE)
        left = "".join(entry[0] for entry in entries if not is_taken(entry[0], style))
        return f"{section[f'{style}_title']}{left}\n" if left else ""

    if re.match(rf"{_TITLE}: *\n\S", text):  # With the title on the first line, Python took its indentation.
        text = text.replace("\n", "\n    ")
    text += "\n"
    rest = _ONE_LINE_SECTION.sub(r"\n\1: \2\n", _PARAMETER_SECTION.sub(what_stays, text))
    docstring.description = re.sub(r"\n{3,}", "\n\n", rest).strip()
    for name, kind in types.items():
        docstring.parameters[name] = f"{docstring.parameters[name]} ({kind})".lstrip()
    return docstring


def _parse(entry: str, style: _Style) -> Iterator[tuple[str, str, str]]:
    """Yield the name, type and description of each parameter in one entry."""
    import griffe

    if style == "sphinx":
        entry = ":" + entry[1:]  # Epydoc writes the same fields with an @.
        if typed := re.fullmatch(
            r":type (\w+):(.*)", entry, re.DOTALL
        ):  # griffe drops one that stands alone.
            yield typed[1], typed[2].strip(), ""
            return
    if style == "numpy":
        head = re.match(r"([*\w]+(?:, [*\w]+)*) *(?::(.*))?\n", entry)
        if head is None:
            return  # griffe would keep only the first word of a sentence.
        kind = (head[2] or "").strip()  # It also needs a space before the colon, which many leave out.
        entry = f"{head[1]}{kind and f' : {kind}'}\n{entry[head.end() :]}"
    # The first line keeps griffe from taking the indentation off the rest.
    for section in griffe.Docstring(f"-\n\n{_TITLES[style]}{entry}").parse(style, warnings=False):
        if section.kind is griffe.DocstringSectionKind.parameters:
            for one in section.value:
                yield one.name.lstrip("*\\"), str(one.annotation or ""), one.description.strip()
