"""Define `Tool`: a function, with all that a model and a run need to know about it."""

from __future__ import annotations

import copy
import functools
import inspect
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, Literal, Self, Unpack, cast, overload

from ptc_notebook.record import secrets
from ptc_notebook.record.calls import Call
from ptc_notebook.record.errors import ConfigError, did_you_mean
from ptc_notebook.record.setup import Caller, Schema, ToolSpec
from ptc_notebook.record.signatures import Function, named_options
from ptc_notebook.record.text import shorten, valid_unicode
from ptc_notebook.tools import schemas
from ptc_notebook.tools.arguments import (
    Arguments,
    SignatureArguments,
    is_async,
    named_parameters,
    signature_of,
)
from ptc_notebook.tools.big_integers import ExactArguments, widened
from ptc_notebook.tools.docstrings import read_docstring
from ptc_notebook.tools.options import UNSET, ToolOptions, check_options, given_options
from ptc_notebook.tools.results import Results, SchemaResults, TypedResults, results_of, return_annotation
from ptc_notebook.tools.schema_arguments import SchemaArguments
from ptc_notebook.tools.source.cell import Statement
from ptc_notebook.tools.typed_dicts import acceptable
from ptc_notebook.tools.validation import SchemaCheck


class Tool:
    """A function that a model or its program can call. Python can still call it as before."""

    origin = ""
    """Where an imported tool came from. Empty for a function of the user's own."""
    cell: tuple[Statement, ...] | None = None
    """The other statements of the `%%ptc_tool` cell that defined it."""
    source_parts: Callable[[], Iterable[object]] | None = None
    """Lists what decides the tool's results besides its function, such as a server's address."""

    def __init__(self, function: Callable[..., Any], **options: Unpack[ToolOptions]) -> None:
        if not callable(function):
            raise ConfigError(
                f"A tool must be a function, not {function!r}. Pass options by name: tool(name=...).",
                code="not-a-tool",
            )
        self._configure(function, options)

    def _configure(self, function: Callable[..., Any], options: ToolOptions) -> None:
        """Set all that follows from the function and the options, on a new tool or on a copy."""
        functools.update_wrapper(self, function, updated=())
        self.function = function
        self.options = cast(ToolOptions, {key: value for key, value in options.items() if value is not None})
        """The options that were given, without defaults."""
        name = self.options.get("name", _name_of(function))
        self._check_options(name)
        self.is_async = is_async(function)
        has_schema = "input_json_schema" in self.options
        named = {} if has_schema else named_parameters(signature_of(function, name))
        docstring = read_docstring(function, named)
        arguments = self._read_arguments(name, docstring.parameters)
        self.arguments = ExactArguments(arguments, "big_integers" in self.options)
        self.results = self._read_results(name)
        self._check_schemas(name, arguments)
        self.spec = self._describe(
            name, valid_unicode(self.options.get("description", docstring.description))
        )
        _warn_of_dangling_references(self.spec)

    def _check_options(self, name: str) -> None:
        check_options(name, self.options)

    def _read_arguments(self, name: str, descriptions: dict[str, str]) -> Arguments:
        if (schema := self.options.get("input_json_schema")) is not None:
            return SchemaArguments(schema, name)
        return SignatureArguments(self.function, name, descriptions)

    def _read_results(self, name: str) -> Results:
        big_integers = "big_integers" in self.options
        if (schema := self.options.get("output_json_schema")) is not None:
            return SchemaResults(schema, big_integers)
        if "output_type" not in self.options:
            return self._read_return_annotation(big_integers)
        try:
            return TypedResults(acceptable(self.options["output_type"]), big_integers)
        except schemas.UNDESCRIBABLE:
            raise ConfigError(
                f"The output_type of {name} has no JSON form. "
                "Use a pydantic model, a dataclass or a TypedDict.",
                code="type-not-json",
            ) from None

    def _read_return_annotation(self, big_integers: bool) -> Results:
        return results_of(return_annotation(self.function), big_integers)

    def _check_schemas(self, name: str, arguments: Arguments) -> None:
        if isinstance(self.results, SchemaResults):
            self.results.check.require_valid(f"The output_json_schema of {name}")
        if (returns := self.options.get("returns")) is not None:
            SchemaCheck(returns).require_valid(f"The `returns` of {name}")
        if isinstance(arguments, SchemaArguments):
            arguments.require_usable(self.function)

    def _shown_parameters(self, name: str) -> Schema:
        schema, descriptions = self.arguments.schema, self.options.get("parameters")
        if not descriptions:
            return schema
        known = schemas.parameter_names(schema)
        for unknown in (given for given in descriptions if given not in known):
            near = did_you_mean(str(unknown), known) or f" It has {', '.join(known) or 'none'}."
            raise ConfigError(
                f"{name} has no parameter `{unknown}` to describe.{near}", code="unknown-parameter"
            )
        return schemas.with_descriptions(schema, descriptions)

    def _describe(self, name: str, description: str) -> ToolSpec:
        needs_approval = bool(self.options.get("needs_approval"))
        parameters, output_schema = self._shown_parameters(name), self.results.schema
        if (returns := self.options.get("returns")) is not None:
            output_schema = widened(returns) if "big_integers" in self.options else copy.deepcopy(returns)
        is_described = output_schema is not None and (returns is not None or not self.results.is_enforced)
        return ToolSpec(
            name=name,
            namespace=self.options.get("namespace"),
            description=description,
            parameters=parameters,
            strict=schemas.fits_strict_mode(parameters),
            output_schema=output_schema,
            output_described=is_described,
            strict_output=output_schema is not None and not is_described and schemas.is_strict(output_schema),
            allowed_callers=tuple(self.options.get("allowed_callers") or ["direct"]),
            writes=needs_approval or bool(self.options.get("writes")),
            needs_approval=needs_approval,
            defer_loading=bool(self.options.get("defer_loading")),
            unlisted_defaults=secrets.without_secrets(getattr(self.arguments.inner, "unlisted_defaults", {})),
        )

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def description(self) -> str:
        return self.spec.description

    @property
    def allowed_callers(self) -> list[Caller]:
        return list(self.spec.allowed_callers)

    @property
    def parameters(self) -> Schema:
        return self.spec.parameters

    @property
    def output_schema(self) -> Schema | None:
        return self.spec.output_schema

    @property
    def is_read(self) -> bool:
        """Whether `writes=False` or the tool's connector says that it changes nothing."""
        return self.options.get("writes") is False and not self.spec.writes

    @named_options()
    def with_options(
        self,
        *,
        name: str | None = UNSET,
        description: str | None = UNSET,
        allowed_callers: Sequence[Caller] | None = UNSET,
        parameters: Mapping[str, str] | None = UNSET,
        returns: Schema | None = UNSET,
        input_json_schema: Schema | None = UNSET,
        big_integers: Literal["string"] | None = UNSET,
        output_type: Any = UNSET,
        output_json_schema: Schema | None = UNSET,
        failure_error_function: Callable[[BaseException], Any] | None = UNSET,
        needs_approval: bool | Callable[[Call], Any] | None = UNSET,
        writes: bool | None = UNSET,
        volatile: Sequence[str] | None = UNSET,
        timeout: float | None = UNSET,
        concurrency: int | None = UNSET,
        tool_input_guardrails: Sequence[Callable[[Call], Any]] | None = UNSET,
        tool_output_guardrails: Sequence[Callable[[Call, Any], Any]] | None = UNSET,
        namespace: str | None = UNSET,
        defer_loading: bool | None = UNSET,
    ) -> Self:
        """Make a copy of the tool with other options, which `ptc.tool` explains.

        None clears an option. `parameters` adds to the descriptions that were given before.
        """
        given, kept = given_options(locals()), self.options.copy()
        if isinstance(parameters, Mapping):
            given["parameters"] = {**(kept.get("parameters") or {}), **parameters}
        if given.get("output_type") is not None or given.get("output_json_schema") is not None:
            kept.pop("output_type", None)
            kept.pop("output_json_schema", None)
        return self._copy(self.function, kept | given)

    def with_defaults(self, **options: Unpack[ToolOptions]) -> Self:
        """Make a copy of the tool that has these options wherever it has none of its own."""
        return self._copy(self.function, options | self.options)

    def _copy(self, function: Callable[..., Any], options: ToolOptions) -> Self:
        twin = copy.copy(self)
        twin._configure(function, options)
        return twin

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Self:
        """Let `@tool` decorate a method."""
        if instance is None or not inspect.isfunction(self.function):
            return self
        return self._copy(self.function.__get__(instance, owner), self.options)

    def __repr__(self) -> str:
        return f"<Tool {self.spec.full_name}({', '.join(schemas.parameter_names(self.parameters))})>"


def _name_of(function: Callable[..., Any]) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    return getattr(function, "__name__", type(function).__name__)


def _warn_of_dangling_references(spec: ToolSpec) -> None:
    for what, schema in ("parameters", spec.parameters), ("result", spec.output_schema or {}):
        if dangling := schemas.dangling_references(schema):
            warnings.warn(
                f"The schema of {spec.full_name}'s {what} refers to {shorten(', '.join(dangling), 200)}, "
                "which is not in it. That part is declared as `unknown`, and is not checked. "
                "A URL is never fetched: put its schema under $defs.",
                stacklevel=2,
            )


@overload
def tool(function: Callable[..., Any], /, **options: Unpack[ToolOptions]) -> Tool: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[..., Any]], Tool]: ...
@named_options()
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = UNSET,
    description: str | None = UNSET,
    allowed_callers: Sequence[Caller] | None = UNSET,
    parameters: Mapping[str, str] | None = UNSET,
    returns: Schema | None = UNSET,
    input_json_schema: Schema | None = UNSET,
    big_integers: Literal["string"] | None = UNSET,
    output_type: Any = UNSET,
    output_json_schema: Schema | None = UNSET,
    failure_error_function: Callable[[BaseException], Any] | None = UNSET,
    needs_approval: bool | Callable[[Call], Any] | None = UNSET,
    writes: bool | None = UNSET,
    volatile: Sequence[str] | None = UNSET,
    timeout: float | None = UNSET,
    concurrency: int | None = UNSET,
    tool_input_guardrails: Sequence[Callable[[Call], Any]] | None = UNSET,
    tool_output_guardrails: Sequence[Callable[[Call, Any], Any]] | None = UNSET,
    namespace: str | None = UNSET,
    defer_loading: bool | None = UNSET,
) -> Any:
    """Make a tool of a function, as `@tool` or `@tool(...)`. Its annotations give the schemas.

    Args:
        name: What the model calls it; by default the function's name.
        description: What it does; by default the docstring.
        allowed_callers: "direct" for the model itself, "programmatic" for its programs, or both. Direct only
            if omitted.
        parameters: Descriptions of parameters, by name, in place of the docstring's.
        returns: A JSON Schema of its results, which is shown to the model and never enforced.
        input_json_schema: A JSON Schema for its arguments, which arrive as keywords.
        big_integers: "string" passes an integer of magnitude 2^53 or more as a string of digits, both ways.
        output_type: The type of its results, in place of the return annotation.
        output_json_schema: A JSON Schema for its results, in place of `output_type`.
        failure_error_function: Takes an exception and gives the result that the caller receives instead.
        needs_approval: True, or a function of the call. The run pauses until someone decides.
        writes: Marks a side effect, which one run never repeats unasked. Implied by `needs_approval`.
            False marks a read, which may run again unasked to resume a run or to check a kept trial.
        volatile: Paths in its results that differ from call to call, such as "items[].fetched_at".
            The check of a kept trial ignores them.
        timeout: Seconds after which the caller is told that the call may still complete.
        concurrency: How many calls may run at once. With this or `timeout`, a plain `def` runs on threads.
        tool_input_guardrails: Functions `f(call)` run before it; raising `ToolError` refuses the call.
        tool_output_guardrails: Functions `f(call, result)` run after it; `ToolError` withholds the result.
        namespace: A group. Programs call it as `tools.namespace__name`.
        defer_loading: Keeps it out of the prompt until the model searches for it.
    """
    options = given_options(locals())
    if function is None:
        return lambda function: tool(function, **options)
    return function.with_options(**options) if isinstance(function, Tool) else Tool(function, **options)


def listing_options(names: Collection[str]) -> Callable[[Function], Function]:
    """Make a decorator that shows these options of `tool` in a signature, in place of its `**options`.

    The function still receives any other option, so that it can say why its kind of tool has no such thing.
    """

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        own = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        listed = [p for p in inspect.signature(tool).parameters.values() if p.name in names]
        vars(function)["__signature__"] = signature.replace(parameters=own + listed)
        return function

    return decorate
