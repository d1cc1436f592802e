"""An estimate of what a response cost."""

from __future__ import annotations

from collections.abc import Mapping

from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.usage import Tokens

Prices = Mapping[str, float]
_KINDS = ("input", "output", "cached", "cache_write")


def check_prices(prices: Prices) -> None:
    named = isinstance(prices, Mapping) and {"input", "output"} <= prices.keys() <= set(_KINDS)
    if not named or not all(isinstance(price, int | float) and price >= 0 for price in prices.values()):
        raise ConfigError(
            'prices must be US dollars for a million tokens, as {"input": 1.25, "output": 10}, '
            f'with "cached" and "cache_write" if they differ from "input"; not {prices!r}.'
        )


def estimate(model: str, tokens: Tokens, prices: Prices | None) -> float | None:
    """In US dollars; None if the tokens or the model's prices are not known."""
    if tokens.input_tokens is None or tokens.output_tokens is None:
        return None
    cached, written = tokens.cached_tokens or 0, tokens.cache_write_tokens or 0
    if prices is not None:
        counts = (tokens.input_tokens - cached - written, tokens.output_tokens, cached, written)
        return (
            sum(n * prices.get(kind, prices["input"]) for kind, n in zip(_KINDS, counts, strict=True)) / 1e6
        )
    import genai_prices

    usage = genai_prices.Usage(
        input_tokens=tokens.input_tokens,
        cache_read_tokens=cached,
        cache_write_tokens=written,
        output_tokens=tokens.output_tokens,
    )
    try:
        return float(genai_prices.calc_price(usage, model, provider_id="openai").total_price)
    except (LookupError, ValueError):  # An unknown model, or counts that do not add up.
        return None
