"""Published recordings and sample programs, which are kept beside the checkout and not in it."""

from pathlib import Path

import pytest

_SHARED = Path(__file__).parents[3] / "shared"


def shared(name):
    """The path of a shared file. Skips the test where it is absent."""
    path = _SHARED / name
    if not path.exists():
        pytest.skip(f"../shared/{name} is not here")
    return path
