"""Read the signatures of functions, and correct a misspelt option against one."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Collection, Iterable
from typing import Any, TypeVar, cast

from typing_extensions import Format, get_annotations

from .errors import ConfigError, did_you_mean

Function = TypeVar("Function", bound=Callable[..., Any])


def read_signature(function: Callable[..., Any]) -> inspect.Signature:
    """From Python 3.14 an unquoted annotation may name what only type checkers import. It stays a name."""
    if sys.version_info >= (3, 14):
        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


def read_annotations(definition: Any) -> dict[str, Any]:
    """Return the annotations of a function or a class, on the same terms as `read_signature`."""
    return get_annotations(definition, format=Format.FORWARDREF)


def refuse_unknown(given: Iterable[str], known: Collection[str], function: str, advice: str = "") -> None:
    """Raise `ConfigError` for a name that is not known. `advice` is for one that is near none."""
    for name in sorted(set(given).difference(known)):
        raise ConfigError(
            f"{function}() has no option `{name}`.{did_you_mean(name, known) or advice}",
            code="unknown-option",
        )


def named_options(advice: str = "") -> Callable[[Function], Function]:
    """Make an unknown keyword a `ConfigError` that suggests the nearest option."""

    def decorate(function: Function) -> Function:
        known = inspect.signature(function).parameters

        def plain(*arguments: Any, **options: Any) -> Any:
            refuse_unknown(options, known, function.__name__, advice)
            return function(*arguments, **options)

        async def awaiting(*arguments: Any, **options: Any) -> Any:
            return await plain(*arguments, **options)

        wrapper = awaiting if inspect.iscoroutinefunction(function) else plain
        return cast(Function, functools.wraps(function)(wrapper))

    return decorate
