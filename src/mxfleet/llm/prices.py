"""Computes a request's cost from the configured price, or else from the genai-prices tables."""

import asyncio

from mxfleet.core.values.settings import ModelSettings
from mxfleet.llm.answer import Counts


async def cost(settings: ModelSettings, counts: Counts) -> float | None:
    """Return the cost in dollars, or None if the price is not known."""
    if price := settings.price:
        return (counts.input * price.input + counts.output * price.output) / 1e6
    if settings.provider == "ollama":
        return 0
    return await asyncio.to_thread(_listed, settings, counts)


def _listed(settings: ModelSettings, counts: Counts) -> float | None:
    from genai_prices import Usage, calc_price

    usage = Usage(
        input_tokens=max(counts.input, counts.cache_read + counts.cache_write),
        output_tokens=counts.output,
        cache_read_tokens=counts.cache_read,
        cache_write_tokens=counts.cache_write,
    )
    try:
        try:
            price = calc_price(usage, settings.model, provider_api_url=settings.base_url)
        except LookupError:  # There is no URL, or it is a gateway's, so use the provider's price.
            price = calc_price(usage, settings.model, provider_id=settings.provider)
    except (LookupError, ValueError):
        return None
    # The tables list some models without prices, and their total is zero.
    return float(price.total_price) or None
