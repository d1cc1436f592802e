import pytest

from tests.support.server import ModelServer


@pytest.fixture(autouse=True)
def no_real_api(monkeypatch):
    """A developer's own key must never be spent by a test."""
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")


@pytest.fixture
def server():
    serving = ModelServer()
    yield serving
    serving.close()
