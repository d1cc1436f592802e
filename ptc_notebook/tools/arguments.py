"""Turn a function's parameters into a schema, and a call's JSON into its arguments."""

from __future__ import annotations

import contextlib
import functools
import inspect
import math
import sys
import types
import typing
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from typing import Annotated, Any, Protocol

import pydantic
import pydantic_core
import typing_extensions
from pydantic.fields import FieldInfo

from ..record.errors import ConfigError, ToolError
from ..record.signatures import read_signature
from ..record.text import shorten
from . import schemas
from .annotations import USUAL_NAMES, has_json_form, implied_by, legend, stand_in, with_lists
from .encoding import encode, simplify
from .schemas import Schema
from .typed_dicts import acceptable

Bound = tuple[list[Any], dict[str, Any]]
_ABSENT = NotImplemented
"""The default of a keyword that the function gets only if it is given. It survives pickling."""
_LONGEST_DEFAULT = 1000


BAD_ARGUMENTS = "Bad arguments: "


class Arguments(Protocol):
    schema: Schema

    def bind(self, arguments_json: bytes) -> Bound:
        """Return the function's positional and keyword arguments, or raise `ToolError`."""

    def identity(self, arguments_json: bytes) -> bytes:
        """Two calls that mean the same have one identity, so a repeated write cannot pass as a new one."""


def identity_of(arguments: Any) -> bytes:
    """Write JSON values so that equal ones give equal bytes."""
    return encode(arguments, big_integers=True, sort_keys=True)


def underlying(function: Callable[..., Any]) -> Any:
    """Find the `def` behind partials, decorators and callable objects."""
    while True:
        function = inspect.unwrap(function)
        if not isinstance(function, functools.partial):
            plain = inspect.isroutine(function) or inspect.isclass(function)
            return function if plain else type(function).__call__
        function = function.func


def is_async(function: Callable[..., Any]) -> bool:
    forms = (function, underlying(function))
    return any(inspect.iscoroutinefunction(form) or inspect.isasyncgenfunction(form) for form in forms)


def signature_of(function: Callable[..., Any], name: str) -> inspect.Signature:
    try:
        return read_signature(function)
    except ValueError:
        raise ConfigError(
            f"Python does not know the parameters of {name}. Call it from a def of your own, and pass that.",
            code="unknown-signature",
        ) from None


def named_parameters(signature: inspect.Signature) -> dict[str, inspect.Parameter]:
    """Return all parameters but `**kwargs`, and a bare `*args` beside it, which only passes a call on."""
    passes_on = any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values())
    return {
        name: p
        for name, p in signature.parameters.items()
        if p.kind is not p.VAR_KEYWORD
        and not (p.kind is p.VAR_POSITIONAL and passes_on and p.annotation in (p.empty, Any, "Any", object))
    }


def evaluate(annotation: Any, function: Callable[..., Any], fallback: Mapping[str, Any] | None = None) -> Any:
    """Look up the quoted names in an annotation, and raise `NameError` if one is not defined."""
    if annotation is inspect.Parameter.empty:
        return Any
    holder = type("Holder", (), {"__annotations__": {"value": annotation}})
    scope = getattr(underlying(function), "__globals__", {})

    def look_up(outer: dict[str, Any], inner: dict[str, Any]) -> Any:
        try:
            return acceptable(typing.get_type_hints(holder, outer, inner, include_extras=True)["value"])
        except (AttributeError, TypeError) as error:  # As for an attribute that only type checkers see.
            raise NameError(str(error)) from None

    with contextlib.suppress(NameError):
        return look_up(scope, {})
    # A class defined inside a function is known only to a frame that is still running.
    names: dict[str, Any] = {}
    frame: Any = sys._getframe()
    while frame := frame.f_back:
        if frame.f_globals is scope:
            names = {**frame.f_locals, **names}
    return look_up({**(fallback or {}), **scope}, names)


def bad_arguments(problem: str, name: str, schema: Schema) -> ToolError:
    return ToolError(
        f"{BAD_ARGUMENTS}{problem}. Call it as {name}({{{', '.join(schemas.parameter_names(schema))}}})."
    )


def not_an_object(arguments_json: bytes) -> str:
    return f"they must be one JSON object, not {shorten(arguments_json.decode(), 80)}"


class SignatureArguments:
    """Arguments that a function's annotations validate and convert."""

    def __init__(self, function: Callable[..., Any], name: str, descriptions: Mapping[str, str]) -> None:
        self._name = name
        self._parameters: dict[str, inspect.Parameter] = {}
        fields: dict[str, Any] = {}
        # What a partial has bound is the user's choice, and not the model's to change.
        bound = function.keywords if isinstance(function, functools.partial) else {}
        self._signature = signature_of(function, name)
        parameters = self._signature.parameters
        extra: Any = "allow" if any(p.kind is p.VAR_KEYWORD for p in parameters.values()) else "forbid"
        self.unlisted_defaults: dict[str, Any] = {}
        """The JSON of each default that the schema does not show."""
        for parameter in (*named_parameters(self._signature).values(), *_unpacked(function, self._signature)):
            if parameter.name not in bound:
                # Numbered, because pydantic keeps names such as `schema` and `_x` for itself.
                key = f"p{len(fields)}"
                if field := self._field(function, parameter, descriptions.get(parameter.name)):
                    fields[key], self._parameters[key] = field, parameter
        hidden = set(parameters) - {p.name for p in self._parameters.values()}
        self._adapter: pydantic.TypeAdapter[pydantic.BaseModel] = pydantic.TypeAdapter(
            pydantic.create_model(name, __config__=pydantic.ConfigDict(extra=extra), **fields)
        )
        self.schema = schemas.schema_of(self._adapter, "validation")
        schemas.close_objects(self.schema)
        schemas.inline_described_references(self.schema)
        self._refused = frozenset(hidden | self._parameters.keys() - self.schema["properties"].keys())
        self._names = {key: parameter.name for key, parameter in self._parameters.items()}
        self._unpacked = [name for name in self._names.values() if name not in parameters]
        self._by_position = any(
            p.kind in (p.POSITIONAL_ONLY, p.VAR_POSITIONAL) for p in self._parameters.values()
        )
        self._is_by_name_only = extra == "forbid" and not self._by_position

    def _annotation(self, function: Callable[..., Any], parameter: inspect.Parameter, is_needed: bool) -> Any:
        """A parameter that is not needed gets no stand-in: its default hides it, as in `frame=sales`."""
        try:
            annotation = evaluate(parameter.annotation, function, USUAL_NAMES if is_needed else None)
        except SyntaxError:  # Prose, as in `def f(n: "how many")`.
            annotation = Annotated[Any, str(parameter.annotation)]
        return with_lists(stand_in(annotation) if is_needed else annotation)

    def _field(
        self, function: Callable[..., Any], parameter: inspect.Parameter, description: str | None
    ) -> Any:
        is_rest = parameter.kind is parameter.VAR_POSITIONAL
        default: Any = [] if is_rest else parameter.default
        required = default is parameter.empty
        try:
            annotation = self._annotation(function, parameter, required or is_rest)
            if is_rest:
                annotation = types.GenericAlias(list, annotation)
            if default is None and annotation is not Any:
                annotation = annotation | None
            pydantic.TypeAdapter(annotation).json_schema()
        except schemas.UNDESCRIBABLE as error:
            if not required:
                return None  # Such as `db=connection`: the function keeps its default.
            cause = f"is not defined ({error})" if isinstance(error, NameError) else "cannot be sent as JSON"
            raise ConfigError(
                f"The type of {self._name}'s parameter `{parameter.name}` {cause}. "
                "Annotate it with a JSON type, "
                "a dataclass or a pydantic model; or give it a default, which hides it from the model.",
                code="parameter-not-json",
            ) from None
        if annotation is Any and not required and not isinstance(default, FieldInfo):
            if not has_json_form(type(default)):
                return None
            annotation = implied_by(default)
        if choices := legend(annotation):
            description = f"{description or ''} ({choices})".lstrip()
        annotation = _described(annotation, description)
        if isinstance(default, FieldInfo):
            if default.default_factory in (list, dict, set):
                self.unlisted_defaults[parameter.name] = {} if default.default_factory is dict else []
            return Annotated[annotation, default, pydantic.Field(alias=parameter.name)]
        if (
            required
            or isinstance(default, str | int | None)
            or (isinstance(default, float) and math.isfinite(default))
        ):
            return annotation, pydantic.Field(... if required else default, alias=parameter.name)
        if default is not _ABSENT and not isinstance(default, Iterator):
            with contextlib.suppress(Exception):  # It may hold anything, and is only of use if it is JSON.
                if len(written := encode(default)) <= _LONGEST_DEFAULT:
                    self.unlisted_defaults[parameter.name] = pydantic_core.from_json(written)
        return annotation, pydantic.Field(default_factory=lambda: default, alias=parameter.name)

    def _validate(self, arguments_json: bytes) -> pydantic.BaseModel:
        given = pydantic_core.from_json(arguments_json)
        if not isinstance(given, dict):
            raise self._refuse(not_an_object(arguments_json))
        if not self._refused.isdisjoint(given):
            raise self._refuse(f"{min(self._refused.intersection(given))} is not a known name")
        try:
            values: pydantic.BaseModel = self._adapter.validator.validate_json(arguments_json)
        except pydantic.ValidationError as error:
            raise self._refuse(schemas.describe_errors(error)) from None
        return values

    def _refuse(self, problem: str) -> ToolError:
        return bad_arguments(problem, self._name, self.schema)

    def bind(self, arguments_json: bytes) -> Bound:
        values = self._validate(arguments_json)
        fields = values.__dict__
        named = {name: fields[key] for key, name in self._names.items()}
        if self._is_by_name_only:
            return [], named
        others = values.__pydantic_extra__ or {}
        for name in self._unpacked:
            if (value := named.pop(name)) is not _ABSENT:
                others[name] = value
        if not self._by_position:
            return [], named | others
        bound = self._signature.bind_partial()
        bound.arguments.update(named)
        bound.apply_defaults()  # A hidden parameter keeps its place.
        return list(bound.args), bound.kwargs | others

    def identity(self, arguments_json: bytes) -> bytes:
        try:
            values = self._validate(arguments_json)
        except ToolError:  # An earlier run's call, under an earlier signature.
            return identity_of(pydantic_core.from_json(arguments_json))
        meant = values.model_dump(exclude_unset=True, exclude_defaults=True, warnings=False)
        written = pydantic_core.to_json(_normal(meant), inf_nan_mode="strings", fallback=_written)
        return identity_of(pydantic_core.from_json(written))


def _unpacked(function: Callable[..., Any], signature: inspect.Signature) -> Iterator[inspect.Parameter]:
    """Yield a parameter for each key of the TypedDict in `**options: Unpack[Options]`."""
    for parameter in signature.parameters.values():
        try:
            unpacked = (
                evaluate(parameter.annotation, function) if parameter.kind is parameter.VAR_KEYWORD else Any
            )
        except (NameError, SyntaxError):
            return
        if typing.get_origin(unpacked) in (typing.Unpack, typing_extensions.Unpack):
            (keys,) = typing.get_args(unpacked)
            for name, hint in typing.get_type_hints(keys, include_extras=True).items():
                marker = typing.get_origin(hint)
                is_marked = marker in (typing.Required, typing.NotRequired)
                required = marker is typing.Required if is_marked else name in keys.__required_keys__
                default = parameter.empty if required else _ABSENT
                hint = typing.get_args(hint)[0] if is_marked else hint
                yield inspect.Parameter(name, parameter.KEYWORD_ONLY, default=default, annotation=hint)


def _written(value: Any) -> Any:
    """The `repr` of a long array or frame leaves out its middle, where two of them may differ."""
    return simplify(value) if hasattr(value, "shape") else repr(value)


def _normal(value: Any) -> Any:
    """Write equal values alike: 10.00 as 10, and a set in order."""
    if isinstance(value, dict):
        return {key: _normal(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_normal, value))
    if isinstance(value, set | frozenset):
        return sorted(map(_normal, value), key=repr)
    return value.normalize() if isinstance(value, Decimal) else value


def _described(annotation: Any, description: str | None) -> Any:
    """Text in `Annotated` wins over the docstring's, and a `Field` wins over both."""
    base, *extras = (
        typing.get_args(annotation) if typing.get_origin(annotation) is Annotated else [annotation]
    )
    description = next((extra for extra in extras if isinstance(extra, str)), description)
    return Annotated[base, pydantic.Field(description=description), *extras] if description else annotation
