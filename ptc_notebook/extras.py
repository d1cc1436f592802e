"""Import the features that need an optional package, and name the extra that is missing."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ptc_notebook.record.errors import ConfigError

# Each module's top-level name gives the extra that installs it, and its name on PyPI.
_EXTRAS = {
    "agents": ("agents", "openai-agents"),
    "dotenv": ("mcp", "python-dotenv"),
    "gepa": ("optimize", "gepa"),
    "json5": ("mcp", "json5"),
    "langchain_core": ("langchain", "langchain-core"),
    "mcp": ("mcp", "mcp"),
    "opentelemetry": ("otel", "opentelemetry-api"),
    "pydantic_ai": ("pydantic-ai", "pydantic-ai-slim"),
    "uritemplate": ("openapi", "uritemplate"),
    "yaml": ("openapi", "PyYAML"),
}


class MissingExtra(ConfigError, ImportError):
    """A feature was used without the package that it needs."""


@contextlib.contextmanager
def importing_for(feature: str, requirement: str | None = None) -> Iterator[None]:
    """Within this block, the failed import of an optional package raises `MissingExtra`.

    A `requirement` says what to install, for a feature whose packages depend on its arguments.
    """
    try:
        yield
    except ImportError as error:
        if requirement is not None:
            cause = error.__cause__ or error
            raise MissingExtra(
                f'{feature} lacks a package ({cause}). Run: pip install "{requirement}"', code="missing-extra"
            ) from None
        if isinstance(error, MissingExtra) or (module := (error.name or "").partition(".")[0]) not in _EXTRAS:
            raise
        extra, package = _EXTRAS[module]
        fix = f'pip install "ptc-notebook[{extra}]"'
        raise MissingExtra(
            f"{feature} needs a recent {package} package ({error}). Run: {fix}", code="missing-extra"
        ) from None


def lazy_names(modules: Mapping[str, str]) -> Callable[[str], Any]:
    """Return a module's `__getattr__`, which imports each name from its module on first use."""

    def load(name: str) -> Any:
        with importing_for(name):
            return getattr(importlib.import_module(f"ptc_notebook.{modules[name]}"), name)

    def get(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module 'ptc_notebook.interop' has no attribute {name!r}")
        try:
            return load(name)
        except MissingExtra:
            # Refused when called, so that `import *` and completion work, and so does installing it later.
            return lambda *args, **kwargs: load(name)(*args, **kwargs)

    return get
