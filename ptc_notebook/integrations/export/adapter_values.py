"""This part of the adapter checks arguments and converts results, as they were checked and converted here.

All that follows its imports is copied into each exported module.
"""

import collections.abc
import dataclasses
import functools
import inspect
import json
import re
import sys
import typing

import pydantic
import pydantic_core


class ToolError(Exception):
    """A tool or a guardrail raises this to answer the caller with `{"error": message}`."""


def _signature(function: typing.Any) -> inspect.Signature:
    """From Python 3.14 an unquoted annotation may name what only type checkers import."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


def _annotation(function: typing.Any, given: typing.Any, usual: typing.Any = ()) -> typing.Any:
    """This looks up the quoted names in one annotation. The others may name what was never imported."""
    while isinstance(function := inspect.unwrap(function), functools.partial):
        function = function.func
    names = getattr(function if inspect.isroutine(function) else function.__call__, "__globals__", {})
    holder = type("Holder", (), {"__annotations__": {"value": given}})
    try:
        found = typing.get_type_hints(holder, dict(usual) | names, {}, include_extras=True)["value"]
    except SyntaxError:  # The annotation is prose.
        return typing.Any
    return typing.Any if found is inspect.Parameter.empty else found


def _model(function: typing.Any, parameter: inspect.Parameter, conversions: typing.Any) -> typing.Any:
    """This returns a model whose `value` is one argument."""
    kind = _annotation(function, parameter.annotation, getattr(conversions, "USUAL_NAMES", ()))
    default = ... if parameter.default is parameter.empty else parameter.default
    if parameter.kind is parameter.VAR_POSITIONAL:
        kind = list[kind]  # type: ignore[valid-type]
    elif parameter.kind is parameter.VAR_KEYWORD:
        (kind,) = typing.get_args(kind)  # It is annotated with Unpack.
    if conversions:
        kind = conversions.with_lists(conversions.stand_in(kind) if default is ... else kind)
        kind = conversions.implied_by(default) if kind is typing.Any else kind
    field: typing.Any = (
        kind | None if default is None else kind,
        [] if parameter.kind is parameter.VAR_POSITIONAL else default,
    )
    return pydantic.create_model("Argument", __config__={"extra": "forbid"}, value=field)


def _validated(name: str, model: typing.Any, given: dict[str, typing.Any]) -> typing.Any:
    try:
        return model.model_validate_json(json.dumps({"value": given[name]} if name in given else {})).value
    except pydantic.ValidationError as error:
        raise ToolError(f"Bad arguments: {name}: {error.errors()[0]['msg']}.") from None
    except Exception as error:
        raise ToolError(f"Bad arguments: {name}: {type(error).__name__}: {error}") from None


def _binder(function: typing.Any, schema: typing.Any, conversions: typing.Any) -> typing.Any:
    """This returns a function that converts arguments by their annotations, and takes only the schema's."""
    signature, known = _signature(function), schema["properties"].keys()
    named = {name: each for name, each in signature.parameters.items() if each.kind is not each.VAR_KEYWORD}
    models = {name: _model(function, each, conversions) for name, each in named.items() if name in known}
    rest = [each for name, each in signature.parameters.items() if name not in named]
    keywords = _model(function, rest[0], conversions) if conversions and known - named.keys() else None

    def bind(given: dict[str, typing.Any]) -> typing.Any:
        bound, others = signature.bind_partial(), {name: given[name] for name in given if name not in models}
        bound.arguments.update({name: _validated(name, model, given) for name, model in models.items()})
        closed = schema.get("additionalProperties") is False
        if unknown := [name for name in others if name not in known and (closed or name in named)]:
            raise ToolError(f"Bad arguments: {min(unknown)} is not a known name.")
        if keywords:
            declared = {name: others[name] for name in others if name in known}
            others |= _validated("keywords", keywords, {"keywords": declared})
        bound.apply_defaults()
        return functools.partial(function, *bound.args, **bound.kwargs, **others)

    return bind


def _misfit(value: typing.Any, schema: typing.Any) -> str | None:
    import jsonschema
    import referencing

    draft = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    error = next(draft(schema, registry=referencing.Registry()).iter_errors(value), None)
    return None if error is None else f"{error.json_path}: {error.message:.300}"


def _forms(waiting: list[typing.Any], root: typing.Any) -> list[typing.Any]:
    """This lists the schemas that can apply to one value, through references and branches."""
    found = {}
    for form in waiting:
        if isinstance(form, dict) and id(form) not in found:
            found[id(form)] = form
            waiting += [branch for key in ("allOf", "anyOf", "oneOf") for branch in form.get(key, ())]
            target = root if "$ref" in form else None
            for step in form.get("$ref", "").split("/")[1:]:
                target = (
                    target.get(step.replace("~1", "/").replace("~0", "~"))
                    if isinstance(target, dict)
                    else None
                )
            waiting.append(target)
    return list(found.values())


def _exact(
    value: typing.Any, declared: list[typing.Any], root: typing.Any, digits: bool, rounded: bool
) -> typing.Any:
    """This refuses an integer that JavaScript may have `rounded`, and reads one from its `digits`."""
    forms = _forms(declared, root)
    if isinstance(value, dict):
        fields = {
            key: [f.get("properties", {}).get(key, f.get("additionalProperties")) for f in forms]
            for key in value
        }
        return {key: _exact(part, fields[key], root, digits, rounded) for key, part in value.items()}
    if isinstance(value, list):
        items = [
            [[*f.get("prefixItems", ())[n:], f.get("items")][0] for f in forms] for n in range(len(value))
        ]
        return [_exact(part, items[n], root, digits, rounded) for n, part in enumerate(value)]
    kinds = str(
        [f.get("type") if f.get("pattern") != "^-?[0-9]+$" else f["type"][0] for f in forms if "type" in f]
    )
    if digits and isinstance(value, str) and re.fullmatch("-?[0-9]+", value) and "string" not in kinds:
        return int(value) if "integer" in kinds or (kinds == "[]" and abs(int(value)) >= 2**53) else value
    is_integer = "number" not in kinds and ("integer" in kinds or isinstance(value, int))
    if (
        is_integer
        and isinstance(value, int | float)
        and abs(value) >= 2**53
        and (rounded or isinstance(value, float))
    ):
        raise ToolError(f"Bad arguments: {value} is an integer that JavaScript may have rounded.")
    return value


def _simplified(value: typing.Any) -> typing.Any:
    """This converts data frames, NumPy values, SQLite rows, sets and iterators, and keeps the rest."""
    if isinstance(value, str | bytes | int | float | None) and not hasattr(value, "tolist"):
        return value
    if hasattr(value, "reset_index"):
        labelled = any(value.index.names) or value.index.dtype.kind not in "iu"
        if value.ndim == 1:
            return _simplified(value.to_dict() if labelled and value.index.is_unique else value.tolist())
        drop = not labelled or bool(set(value.index.names) & set(value.columns))
        return _simplified(value.reset_index(drop=drop).to_dict("records"))
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if type(value).__module__ == "numpy" and value.dtype.kind in "mM":
        value = value.astype(f"{value.dtype.kind}8[us]")
    for method in ("to_dicts", "to_pylist", "tolist", "collect"):
        if type(value).__module__.startswith(("polars", "pyarrow", "numpy", "pandas")) and hasattr(
            value, method
        ):
            return _simplified(getattr(value, method)())
    if hasattr(type(value), "__attrs_attrs__"):
        return _simplified({field.name: getattr(value, field.name) for field in value.__attrs_attrs__})
    if type(value).__name__ == "SimpleNamespace":
        return _simplified(vars(value))
    if isinstance(value, collections.abc.Set):
        return _simplified(_in_order(value))
    if isinstance(value, collections.abc.Mapping) or (
        type(value).__module__ == "sqlite3" and hasattr(value, "keys")
    ):
        return {
            str(key) if isinstance(key, tuple) else key: _simplified(part)
            for key, part in dict(value).items()
        }
    is_record = isinstance(value, pydantic.BaseModel) or dataclasses.is_dataclass(value)
    return (
        value
        if is_record or not isinstance(value, collections.abc.Iterable)
        else list(map(_simplified, value))
    )


def _in_order(members: typing.Any) -> list[typing.Any]:
    try:
        return sorted(members)
    except TypeError:
        return sorted(members, key=repr)


def _finished(plain: typing.Any, python: typing.Any, digits: bool) -> typing.Any:
    """This sorts what were sets in `python`, and keeps JavaScript from rounding an integer."""
    if isinstance(plain, dict | list):
        parts = list(plain.values() if isinstance(plain, dict) else plain)
        twins = list(python.values()) if isinstance(python, dict) else python
        twins = twins if isinstance(twins, list | tuple) and len(twins) == len(parts) else parts
        parts = [_finished(part, twin, digits) for part, twin in zip(parts, twins, strict=True)]
        if isinstance(plain, dict):
            return dict(zip(plain, parts, strict=True))
        return _in_order(parts) if isinstance(python, collections.abc.Set) else parts
    if isinstance(plain, int) and abs(plain) > 2**53 - digits:
        if not digits:
            raise ValueError(f"{plain} is an integer beyond 2^53, which JavaScript would round.")
        return str(plain)
    return plain


def _as_json(value: typing.Any, adapter: typing.Any, schema: typing.Any, digits: bool) -> str:
    value, options = _simplified(value), {"by_alias": True, "fallback": _simplified}
    try:
        valid = adapter.validate_python(value, by_name=True)
        plain = adapter.dump_python(valid, mode="json", warnings="error", **options)
    except (ValueError, TypeError):  # The value may fit once it is JSON.
        valid = adapter.validate_json(pydantic_core.to_json(value, fallback=_simplified), by_name=True)
        plain = adapter.dump_python(valid, mode="json", **options)
    plain = _finished(plain, adapter.dump_python(valid, warnings=False), digits)
    text = pydantic_core.to_json(plain, inf_nan_mode="null").decode()
    if schema and (problem := _misfit(json.loads(text), schema)):
        raise ValueError(f"The tool ran, and its result does not fit its schema at {problem}")
    return text
