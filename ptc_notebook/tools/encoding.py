"""Turn whatever an ordinary function returns into JSON.

A dict keeps its order. The fields of a record (a model, a dataclass or the like) are sorted, as the hosted
runtime sorts them, and so is a set. pandas, polars, Arrow and NumPy are recognised without being imported:
a value can be one of theirs only if the user has imported them already.
"""

from __future__ import annotations

import contextlib
import dataclasses
import datetime
import decimal
import enum
import fractions
import itertools
import math
import numbers
import operator
import sys
import types
from collections.abc import Collection, Iterable, Iterator, Mapping, Set
from typing import Any

import pydantic
import pydantic_core

from ..record.text import valid_unicode

try:
    import orjson

    from ..record.json_bytes import dumps

    _QUICK = orjson.OPT_STRICT_INTEGER | orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_PASSTHROUGH_SUBCLASS
except ImportError:  # An exported module has no orjson, and gives the same JSON the slow way.
    _QUICK = 0

INTEGER_LIMIT = 2**53
"""JavaScript cannot tell an integer of this magnitude from the next one."""
DEEPEST = 200
SCALARS = {str, int, float, bool, type(None)}
_FRAMES = (("pandas", "DataFrame"), ("polars", "DataFrame"), ("polars", "LazyFrame"), ("pyarrow", "Table"))
_FIRST_ROWS = 10
_FEWEST_LABELS = 4


class InvalidResult(ValueError):
    """A tool returned something that its caller cannot be given."""


def encode(value: Any, big_integers: bool = False, *, sort_keys: bool = False) -> bytes:
    """Encode a result. An integer beyond 2^53 raises `InvalidResult`, unless `big_integers` makes it text."""
    encoder = _Encoder(big_integers, sort_keys)
    if _QUICK:
        try:
            return dumps(value, encoder.simplify, _QUICK | orjson.OPT_SORT_KEYS if sort_keys else _QUICK)
        except orjson.JSONEncodeError:
            pass
    # The slow way mends odd keys and text, and can say which field is at fault.
    return pydantic_core.to_json(encoder.plain(value, "result", 0), inf_nan_mode="null")


class _Encoder:
    __slots__ = ("_big_integers", "_simplified", "_sort_keys")

    def __init__(self, big_integers: bool, sort_keys: bool) -> None:
        self._big_integers, self._sort_keys = big_integers, sort_keys
        # By id. Each entry holds its value too, so that no other can take that id.
        self._simplified: dict[int, tuple[Any, Any]] = {}

    def simplify(self, value: Any) -> Any:
        """Simplify each value only once, since the slow way would find an iterator spent."""
        if id(value) not in self._simplified:
            try:
                self._simplified[id(value)] = value, simplify(value)
            except BaseException as error:  # orjson would swallow it, even an interrupt.
                self._simplified[id(value)] = value, error
        simpler = self._simplified[id(value)][1]
        if isinstance(simpler, BaseException):
            raise simpler
        return simpler

    def plain(self, value: Any, path: str, depth: int) -> Any:
        """Copy a value in JSON's own types."""
        if depth > DEEPEST:
            raise InvalidResult(
                f"{path[:60]}… contains itself or is nested over {DEEPEST} deep. Return a flatter value."
            )
        kind = type(value)
        if kind is str:
            return valid_unicode(value)
        if kind is int and self._big_integers and abs(value) >= INTEGER_LIMIT:
            return str(value)
        if kind is int and abs(value) > INTEGER_LIMIT:
            raise InvalidResult(
                f"{path} is an integer beyond 2^53, which JavaScript would round. "
                'Return it as a string, or give the tool big_integers="string".'
            )
        if kind in SCALARS:
            return value
        if kind is dict:
            copied = {
                (name := self._key(key)): self.plain(entry, f"{path}.{name}", depth + 1)
                for key, entry in value.items()
            }
            if len(copied) < len(value):
                raise InvalidResult(f"{path} has keys that are the same as strings. Give it distinct keys.")
            return _by_name(copied) if self._sort_keys else copied
        if kind is list:
            return [self.plain(entry, f"{path}[{index}]", depth + 1) for index, entry in enumerate(value)]
        try:
            simpler = self.simplify(value)
        except InvalidResult as error:
            raise InvalidResult(f"{path} is a {kind.__name__} in which {error}") from None
        except (ValueError, TypeError) as error:
            if isinstance(value, Iterator):
                raise  # The tool's own generator raised it.
            raise InvalidResult(
                f"{path} is a {kind.__name__} with no JSON form ({error}). Return plain data in its place."
            ) from None
        return self.plain(simpler, path, depth + 1)

    def _key(self, key: Any) -> str:
        if type(key) is int or isinstance(key, tuple):
            return str(key)
        plain = self.plain(key, "a key of the result", 0)
        return plain if isinstance(plain, str) else pydantic_core.to_json(plain, inf_nan_mode="null").decode()


def _is(value: Any, module: str, name: str) -> bool:
    kind = getattr(sys.modules.get(module), name, None)
    return kind is not None and isinstance(value, kind)


def is_frame(value: Any) -> bool:
    return any(_is(value, *frame) for frame in _FRAMES)


def simplify(value: Any) -> Any:
    """Take one step from a value that JSON does not have toward one that it does."""
    if isinstance(value, pydantic.BaseModel):
        return sort_dump(value, value.model_dump(mode="json", by_alias=True, fallback=simplify))
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, str):
        return str.__str__(value)
    if dataclasses.is_dataclass(value):
        return _by_name({field.name: getattr(value, field.name) for field in dataclasses.fields(value)})
    if hasattr(type(value), "__attrs_attrs__"):
        return _by_name({field.name: getattr(value, field.name) for field in value.__attrs_attrs__})
    if isinstance(value, types.SimpleNamespace):
        return _by_name(vars(value))
    if _is(value, "sqlite3", "Row"):
        return _row(value.keys(), value)
    if _is(value, "numpy", "dtype"):
        return str(value)
    if _is(value, "numpy", "longdouble"):  # Its tolist() gives another longdouble.
        return float(value)
    if _is(value, "numpy", "ndarray") or _is(value, "numpy", "generic"):
        # At nanosecond precision, tolist() would give bare integers.
        return (value.astype(f"{value.dtype.kind}8[us]") if value.dtype.kind in "mM" else value).tolist()
    if _is(value, "polars", "DataFrame"):
        return value.to_dicts()
    if _is(value, "polars", "LazyFrame"):
        return value.collect()
    if _is(value, "pyarrow", "Table"):
        _require_distinct(value.column_names)
        return value.to_pylist()
    if _is(value, "pandas", "DataFrame") or _is(value, "pandas", "Series"):
        return _simplify_labelled(value)
    if type(value).__module__.startswith("pandas"):
        return _simplify_pandas_value(value)
    if isinstance(value, Set):
        return _in_order(value)
    if isinstance(value, datetime.date):
        return value.isoformat()
    if hasattr(type(value), "tolist"):  # A tensor or a matrix, which may have no dimensions.
        return value.tolist()
    if isinstance(value, Iterable) and not isinstance(value, bytes | bytearray):
        return list(value)
    return _simplify_scalar(value)


def _simplify_scalar(value: Any) -> Any:
    """Convert any library's number. A decimal or a fraction stays exact, as text."""
    if hasattr(value, "__index__"):
        return int(operator.index(value))
    if isinstance(value, numbers.Complex) and not isinstance(value, numbers.Real):
        return pydantic_core.to_jsonable_python(complex(value))
    if not hasattr(value, "__float__") or isinstance(value, decimal.Decimal | fractions.Fraction):
        return pydantic_core.to_jsonable_python(value)
    if math.isinf(number := float(value)) and value != number:
        raise ValueError("it is too large for JavaScript")
    return number


def _require_distinct(columns: Iterable[Any]) -> None:
    seen = set()
    for name in columns:
        if name in seen:
            raise InvalidResult(f"two columns are named {name!r}. Rename one, or leave it out.")
        seen.add(name)


def _row(columns: list[str], values: Iterable[Any]) -> dict[str, Any]:
    """Name the values of a row. A join may repeat a column, which loses nothing if the values agree."""
    row = dict(zip(columns, values, strict=True))
    if len(row) < len(columns):
        _require_distinct(name for name, _ in dict.fromkeys(zip(columns, values, strict=True)))
    return row


def _simplify_labelled(value: Any) -> Any:
    """Convert a pandas frame to records, and a series to a dict or a list, with every label."""
    is_counts = value.ndim == 1 and isinstance(value.name, str) and value.name in ("count", "proportion")
    index = value.index
    has_labels = is_counts or not _counts_rows(index)
    if value.ndim == 1:
        if not has_labels or index.is_unique:
            return value.to_dict() if has_labels else value.tolist()
        value = value.to_frame("value" if value.name is None else value.name)
    _require_distinct(value.columns)
    # After set_index(drop=False), a level is there as a column already.
    levels = [
        level
        for level, name in enumerate(index.names if has_labels else ())
        if name is None
        or name not in value.columns
        or value[name].to_numpy().tolist() != index.get_level_values(level).to_numpy().tolist()
    ]
    if levels:
        value = value.reset_index(levels, allow_duplicates=True)
        _require_distinct(value.columns)
    return value.to_dict("records")


def _counts_rows(index: Any) -> bool:
    """Tell row numbers from labels. Only a name on the index makes that certain."""
    if any(name is not None for name in index.names) or index.dtype.kind not in "iu":
        return False
    if _is(index, "pandas", "RangeIndex"):  # A filter leaves a range too, if its rows are evenly spaced.
        counts_from_one = (index.start, index.step) == (1, 1) and len(index) >= _FEWEST_LABELS
        return bool(len(index) <= 1 or (index.min() < _FIRST_ROWS and not counts_from_one))
    if index.is_unique:  # Sorting a frame leaves each number from 0 up.
        return bool(index.empty or (index.min() == 0 and index.max() + 1 == len(index)))
    # Joining frames counts from 0 again for each.
    return all(number in (0, before + 1) for before, number in itertools.pairwise([-1, *index.tolist()]))


def _simplify_pandas_value(value: Any) -> Any:
    pandas = sys.modules["pandas"]
    if value is pandas.NA or value is pandas.NaT:
        return None
    if isinstance(value, pandas.Timestamp | pandas.Timedelta):
        return value.isoformat()
    return list(value) if isinstance(value, Iterable) else str(value)


def _by_name(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: fields[name] for name in sorted(fields)}


def _in_order(values: Iterable[Any]) -> list[Any]:
    """Sort a set's members, since their order changes from one process to the next."""
    members = list(values)
    if not any(isinstance(member, Set) for member in members):  # Sets compare, but only as subsets.
        with contextlib.suppress(TypeError):
            return sorted(members)
    return sorted(members, key=lambda member: repr(_in_order(member) if isinstance(member, Set) else member))


def is_flat(items: Collection[Any]) -> bool:
    """Tell quickly whether items are scalars, or records of scalars, which no walk need enter."""
    kinds = set(map(type, items))
    if kinds <= SCALARS:
        return True
    if all(issubclass(kind, pydantic.BaseModel) for kind in kinds):
        items = list(map(vars, items))
    elif kinds != {dict}:
        return False
    return SCALARS.issuperset(map(type, itertools.chain.from_iterable(map(dict.values, items))))


def sort_dump(value: Any, dumped: Any, fields: bool = True) -> Any:
    """Sort, in place, what pydantic made of each set in `value` and, with `fields`, of each record."""
    if isinstance(value, pydantic.RootModel):
        value = value.root
    pairs: Iterable[tuple[Any, Any]] = ()
    if isinstance(dumped, dict):
        if fields and (isinstance(value, pydantic.BaseModel) or dataclasses.is_dataclass(value)):
            for name in sorted(dumped):
                dumped[name] = dumped.pop(name)
        if SCALARS.issuperset(map(type, dumped.values())):
            return dumped
        if isinstance(value, Mapping):
            pairs = ((value.get(k, v), dumped[k]) for k, v in zip(dumped, value.values(), strict=False))
        else:
            names = _attribute_names(type(value))
            nested = (key for key, part in dumped.items() if type(part) not in SCALARS)
            pairs = ((getattr(value, names.get(key, key), None), dumped[key]) for key in nested)
    elif isinstance(dumped, list) and isinstance(value, Collection):
        has_records = fields and not SCALARS.union([dict]).issuperset(map(type, value))
        pairs = zip(value, dumped, strict=False) if has_records or not is_flat(dumped) else ()
    for inner, part in pairs:
        sort_dump(inner, part, fields)
    if isinstance(value, Set) and isinstance(dumped, list):
        dumped[:] = _in_order(dumped)
    return dumped


def _attribute_names(kind: type) -> dict[str, str]:
    """Map the key that pydantic dumps a field under to the field's name."""
    fields, computed = getattr(kind, "__pydantic_fields__", {}), getattr(kind, "model_computed_fields", {})
    return {field.serialization_alias: name for name, field in fields.items()} | {
        field.alias: name for name, field in computed.items()
    }
