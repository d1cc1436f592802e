"""Derive a magic's flags from the options of a run, and read them back."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Collection
from typing import Any

from IPython.core.magic_arguments import argument

from ptc_notebook.api.options import FLAGS
from ptc_notebook.magics.arguments import names, unquoted
from ptc_notebook.magics.workbench import Workbench


def option_flags(options: Collection[str] = FLAGS) -> Callable[[Any], Any]:
    """Decorate a magic with a flag for each of these options that declares one."""

    def decorate(magic: Any) -> Any:
        for name, flag in reversed(FLAGS.items()):
            takes: dict[str, Any] = {"metavar": flag.metavar, "nargs": "+" if flag.takes == "names" else None}
            if flag.takes == "switch":
                takes = {"action": "store_true", "default": None}
            if name in options:
                magic = argument(f"--{name.replace('_', '-')}", help=flag.help, **takes)(magic)
        return magic

    return decorate


def given_options(bench: Workbench, flags: argparse.Namespace) -> dict[str, Any]:
    """Read the flags of `option_flags` that were given."""

    def read(name: str, word: Any) -> Any:
        if name == "version":
            return bench.version(word)
        if FLAGS[name].takes == "variable":
            return bench.value(word, f"--{name.replace('_', '-')}")
        return names(word) if FLAGS[name].takes == "names" else word is True or unquoted(word)

    return {name: read(name, word) for name in FLAGS if (word := getattr(flags, name, None)) is not None}
