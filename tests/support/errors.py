"""Assert on an error's code, so that a test outlasts any rewording."""

import contextlib

import pytest

import ptc_notebook as ptc


@contextlib.contextmanager
def refused(code, *named):
    """Expect a ConfigError with this code, whose message names each of `named`."""
    with pytest.raises(ptc.ConfigError) as raised:
        yield raised
    assert raised.value.code == code, str(raised.value)
    for name in named:
        assert name in str(raised.value)
