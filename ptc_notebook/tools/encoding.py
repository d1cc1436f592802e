"""Whatever an ordinary function returns, as JSON with sorted keys.

pandas, polars and NumPy are recognised without being imported: a value can be one of theirs only if
the user has imported them already.
"""

from __future__ import annotations

import dataclasses
import datetime
import enum
import sqlite3
import sys
from collections.abc import Iterable, Mapping, Set
from typing import Any

import orjson
import pydantic
import pydantic_core

from ptc_notebook.record.json_bytes import dumps
from ptc_notebook.record.text import valid_unicode

# Dataclasses are passed through because orjson would leave their fields unsorted.
_OPTIONS = orjson.OPT_SORT_KEYS | orjson.OPT_STRICT_INTEGER | orjson.OPT_PASSTHROUGH_DATACLASS
_LARGEST_EXACT_INTEGER = 2**53
_DEEPEST = 200


class InvalidResult(ValueError):
    """A tool returned something that its caller cannot be given."""


def encode(value: Any) -> bytes:
    try:
        return dumps(value, default=simplify, option=_OPTIONS)
    except orjson.JSONEncodeError:
        # The slow way mends odd keys and text, and can say which field is at fault.
        return dumps(_mend(value, "result", 0), option=orjson.OPT_SORT_KEYS)


def _is(value: Any, module: str, name: str) -> bool:
    kind = getattr(sys.modules.get(module), name, None)
    return kind is not None and isinstance(value, kind)


def simplify(value: Any) -> Any:
    """One step from a value that JSON does not have toward one that it does."""
    if isinstance(value, pydantic.BaseModel):
        return value.model_dump(mode="json", by_alias=True, fallback=simplify)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if _is(value, "numpy", "ndarray") or _is(value, "numpy", "generic"):
        # At nanosecond precision, tolist() would give bare integers.
        return (value.astype(f"{value.dtype.kind}8[us]") if value.dtype.kind in "mM" else value).tolist()
    if _is(value, "polars", "DataFrame"):
        return value.to_dicts()
    if type(value).__module__.startswith("pandas") or _is(value, "pandas", "DataFrame"):
        return _simplify_pandas(value)
    if isinstance(value, Mapping | sqlite3.Row):
        return dict(value)
    if isinstance(value, Set):
        return _in_order(value)
    if isinstance(value, Iterable) and not isinstance(value, bytes | bytearray | enum.Enum):
        return list(value)
    if isinstance(value, datetime.date):
        return value.isoformat()
    return float(value) if isinstance(value, float) else pydantic_core.to_jsonable_python(value)


def _in_order(values: Set[Any]) -> list[Any]:
    """Sorted, since the order of a set changes from one process to the next."""
    try:
        return sorted(values)
    except TypeError:
        return sorted(values, key=repr)


def _simplify_pandas(value: Any) -> Any:
    pandas = sys.modules["pandas"]
    if value is pandas.NA or value is pandas.NaT:
        return None
    if isinstance(value, pandas.DataFrame | pandas.Series):
        # An index of labels is data, as after groupby or describe. Row numbers are not.
        labelled = any(value.index.names) or not pandas.api.types.is_integer_dtype(value.index)
        if isinstance(value, pandas.Series):
            return value.to_dict() if labelled and value.index.is_unique else value.tolist()
        if labelled and not set(value.index.names) & set(value.columns):
            value = value.reset_index()
        if not value.columns.is_unique:
            raise InvalidResult(f"two columns are named {value.columns[value.columns.duplicated()][0]!r}")
        return value.to_dict("records")
    if isinstance(value, pandas.Timestamp | pandas.Timedelta):
        return value.isoformat()
    return list(value) if isinstance(value, Iterable) else str(value)


def _mend(value: Any, path: str, depth: int) -> Any:
    if depth > _DEEPEST:
        raise InvalidResult(
            f"{path[:60]}… contains itself or is nested over {_DEEPEST} deep. Return a flatter value."
        )
    if isinstance(value, str):
        return valid_unicode(value)
    if isinstance(value, int) and abs(value) > _LARGEST_EXACT_INTEGER:
        raise InvalidResult(
            f"{path} is an integer beyond 2^53, which JavaScript would round. Return it as a string."
        )
    if value is None or isinstance(value, int) or type(value) is float:
        return value
    if isinstance(value, dict):
        mended = {
            (name := _key(key)): _mend(entry, f"{path}.{name}", depth + 1) for key, entry in value.items()
        }
        if len(mended) < len(value):
            raise InvalidResult(f"{path} has keys that are the same as strings. Give it distinct keys.")
        return mended
    if isinstance(value, list):
        return [_mend(entry, f"{path}[{index}]", depth + 1) for index, entry in enumerate(value)]
    try:
        simpler = simplify(value)
    except (ValueError, TypeError) as error:
        raise InvalidResult(
            f"{path} is a {type(value).__name__} with no JSON form ({error}). Return plain data in its place."
        ) from None
    return _mend(simpler, path, depth + 1)


def _key(key: Any) -> str:
    if type(key) is int or isinstance(key, tuple):
        return str(key)
    plain = _mend(key, "a key of the result", 0)
    return str.__str__(plain) if isinstance(plain, str) else orjson.dumps(plain).decode()
