"""Estimate what a response cost."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Mapping
from typing import Any

from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.usage import Tokens

Prices = Mapping[str, float]
_KINDS = ("input", "output", "cached", "cache_write")
_MAKERS = {"claude": "anthropic", "gemini": "google", "grok": "x-ai"}


def check_prices(prices: Prices) -> None:
    named = isinstance(prices, Mapping) and {"input", "output"} <= prices.keys() <= set(_KINDS)
    if not named or not all(isinstance(price, int | float) and price >= 0 for price in prices.values()):
        raise ConfigError(
            'prices must be US dollars for a million tokens, as {"input": 1.25, "output": 10}, '
            f'with "cached" and "cache_write" if they differ from "input"; not {prices!r}.',
            code="bad-prices",
        )


def estimate(
    model: str,
    tokens: Tokens,
    prices: Prices | None,
    *,
    address: str | None = None,
    service_tier: str | None = None,
    web_searches: int = 0,
) -> float | None:
    """Return US dollars, or None if the tokens or the model's prices are not known."""
    if tokens.input_tokens is None or tokens.output_tokens is None:
        return None
    cached, written = tokens.cached_tokens or 0, tokens.cache_write_tokens or 0
    listed = functools.partial(_listed_price, model, address, service_tier)
    if prices is None:
        return listed(
            input_tokens=tokens.input_tokens,
            cache_read_tokens=cached,
            cache_write_tokens=written,
            output_tokens=tokens.output_tokens,
            web_searches=web_searches,
        )
    counts = (tokens.input_tokens - cached - written, tokens.output_tokens, cached, written)
    cost = sum(n * prices.get(kind, prices["input"]) for kind, n in zip(_KINDS, counts, strict=True)) / 1e6
    return cost + (listed(web_searches=web_searches) or 0) if web_searches else cost


def _listed_price(model: str, address: str | None, service_tier: str | None, **counts: Any) -> float | None:
    if (listing := _listing(model, address)) is None:
        return None
    import genai_prices

    name, seller = listing
    context = {"service_tier": service_tier} if service_tier else None
    try:
        usage = genai_prices.Usage(**counts)
        return float(genai_prices.calc_price(usage, name, price_context=context, **seller).total_price)
    except ValueError:  # The counts do not add up.
        return None


@functools.lru_cache(maxsize=256)
def _listing(model: str, address: str | None) -> tuple[str, dict[str, Any]] | None:
    """Find a model in the price lists. The search is slow, so its result is kept."""
    import genai_prices

    for name, seller in _candidates(model, address):
        with contextlib.suppress(LookupError, ValueError):
            genai_prices.calc_price(genai_prices.Usage(input_tokens=1, output_tokens=1), name, **seller)
            return name, seller
    return None


def _candidates(model: str, address: str | None) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the lists to search, the server's own first: elsewhere an open model may cost nothing."""
    if address:
        yield model, {"provider_api_url": address}
    name = model.rpartition("/")[2]  # A gateway puts the maker before the name.
    maker = next((maker for family, maker in _MAKERS.items() if name.lower().startswith(family)), None)
    yield (name, {"provider_id": maker}) if maker else (model, {"provider_id": "openai"})
