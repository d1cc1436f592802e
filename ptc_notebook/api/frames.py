"""Make a pandas frame of rows. pandas is not a dependency."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ptc_notebook.record.errors import ConfigError

if TYPE_CHECKING:
    import pandas


def frame(
    rows: Sequence[Sequence[Any]], columns: Sequence[str], types: Mapping[str, str]
) -> pandas.DataFrame:
    """Make a frame of `rows`. A column with no type keeps its values as they are."""
    try:
        import pandas
    except ImportError:
        raise ConfigError(
            "to_dataframe needs pandas. Install it with: pip install pandas", code="missing-extra"
        ) from None
    return pandas.DataFrame(rows, columns=columns, dtype=object).astype(types)
