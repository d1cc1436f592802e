"""List the options of a tool, and check their values."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypedDict, cast

import orjson

from ptc_notebook.record.calls import Call
from ptc_notebook.record.errors import ConfigError, did_you_mean
from ptc_notebook.record.setup import Caller, Schema

CALLERS: tuple[Caller, ...] = ("direct", "programmatic")
SCHEMA_OPTIONS = ("returns", "input_json_schema", "big_integers", "output_type", "output_json_schema")
"""Only a function takes these. The API fixes the shapes of the other kinds of tool."""
_PATH = r"([^.\[\]]+|\[\])(\.[^.\[\]]+|\[\])*"


class ToolOptions(TypedDict, total=False):
    name: str
    description: str
    allowed_callers: Sequence[Caller] | None
    parameters: Mapping[str, str] | None
    returns: Schema | None
    input_json_schema: Schema | None
    big_integers: Literal["string"] | None
    output_type: Any
    output_json_schema: Schema | None
    failure_error_function: Callable[[BaseException], Any] | None
    needs_approval: bool | Callable[[Call], Any]
    writes: bool
    volatile: Sequence[str] | None
    timeout: float | None
    concurrency: int | None
    tool_input_guardrails: Sequence[Callable[[Call], Any]] | None
    tool_output_guardrails: Sequence[Callable[[Call, Any], Any]] | None
    namespace: str | None
    defer_loading: bool


class _Unset:
    def __repr__(self) -> str:
        return "..."


UNSET: Any = _Unset()
"""The mark of an option that was left out. None would not do, since it clears an option."""


def given_options(arguments: Mapping[str, Any]) -> ToolOptions:
    """Pick the options that a caller gave out of a function's `locals()`."""
    known = ToolOptions.__annotations__
    return cast(ToolOptions, {k: v for k, v in arguments.items() if k in known and v is not UNSET})


def check_options(name: str, options: Mapping[str, Any]) -> None:
    known = ToolOptions.__annotations__
    for option in options.keys() - known:
        raise ConfigError(
            f"{name}: a tool has no option `{option}`.{did_you_mean(option, known)}", code="unknown-option"
        )
    if name == "<lambda>":
        raise ConfigError(
            'A lambda has no name for the model to call. Use ptc.tool(f, name="...") or a def.',
            code="bad-tool-name",
        )
    for label in (name, options.get("namespace")):
        if label is not None and not (isinstance(label, str) and re.fullmatch(r"[^\x00-\x1f]+", label)):
            raise ConfigError(
                f"{label!r} cannot name a tool or a namespace. Use letters, digits and underscores.",
                code="bad-tool-name",
            )
    _check_schemas(name, options)
    if "allowed_callers" in options:
        _check_callers(name, options["allowed_callers"])
    for option, kinds, wanted in (
        ("timeout", (int, float), "number of seconds"),
        ("concurrency", int, "whole number"),
    ):
        value = options.get(option, 1)
        if isinstance(value, bool) or not isinstance(value, kinds) or not value > 0:
            raise ConfigError(
                f"{name}: {option} must be a {wanted} above zero, not {value!r}.", code="bad-option"
            )
    for option in ("tool_input_guardrails", "tool_output_guardrails"):
        value = options.get(option, ())
        if not isinstance(value, Sequence) or not all(map(callable, value)):
            raise ConfigError(f"{name}: {option} must be a list of functions.", code="bad-option")
    for option, kind, wanted in (
        ("description", str, "text"),
        ("writes", bool, "True or False"),
        ("defer_loading", bool, "True or False"),
    ):
        if not isinstance(options.get(option, kind()), kind):
            raise ConfigError(
                f"{name}: {option} must be {wanted}, not {options[option]!r:.80}.", code="bad-option"
            )
    _check_volatile(name, options.get("volatile", ()))
    gate = options.get("needs_approval", False)
    if not (isinstance(gate, bool) or callable(gate)):
        raise ConfigError(
            f"{name}: needs_approval must be True, False or a function of the call, not {gate!r}.",
            code="bad-option",
        )
    if not callable(options.get("failure_error_function", str)):
        raise ConfigError(
            f"{name}: failure_error_function must be a function of the error.", code="bad-option"
        )


def _check_schemas(name: str, options: Mapping[str, Any]) -> None:
    if "output_type" in options and "output_json_schema" in options:
        raise ConfigError(
            f"{name} has both output_type and output_json_schema. Keep one of them.",
            code="conflicting-options",
        )
    for option in options.keys() & {"returns", "input_json_schema", "output_json_schema"}:
        if not isinstance(options[option], dict):
            instead = "annotate its parameters" if option == "input_json_schema" else "use output_type"
            raise ConfigError(
                f"The {option} of {name} must be a dict. For Python types, {instead}.", code="bad-schema"
            )
        try:
            orjson.dumps(options[option])
        except orjson.JSONEncodeError as error:
            raise ConfigError(
                f"The {option} of {name} must hold only JSON values: {error}.", code="bad-schema"
            ) from None
    described = options.get("parameters", {})
    if not isinstance(described, Mapping) or not all(isinstance(text, str) for text in described.values()):
        raise ConfigError(
            f'{name}: parameters maps names to descriptions, as in {{"sku": "The product code."}}. '
            "A JSON Schema goes in input_json_schema.",
            code="bad-option",
        )
    if options.get("big_integers", "string") != "string":
        raise ConfigError(
            f'{name}: big_integers must be "string" or None, not {options["big_integers"]!r:.80}.',
            code="bad-option",
        )


def _check_volatile(name: str, paths: Any) -> None:
    is_list = isinstance(paths, list | tuple)
    if not is_list or not all(isinstance(path, str) and re.fullmatch(_PATH, path) for path in paths):
        raise ConfigError(
            f'{name}: volatile must be a list of paths in its result, such as ["request_id", '
            f'"items[].fetched_at"], not {paths!r:.80}.',
            code="bad-volatile",
        )


def _check_callers(name: str, callers: Any) -> None:
    valid = isinstance(callers, list | tuple) and all(caller in CALLERS for caller in callers)
    if not valid or not callers or len(set(callers)) < len(callers):
        raise ConfigError(
            f'{name}: allowed_callers must be ["direct"], ["programmatic"] or ["direct", "programmatic"], '
            f"not {callers!r}.",
            code="bad-option",
        )
