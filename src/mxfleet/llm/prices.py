"""What a request cost: by the config's price, or else by the tables that genai-prices ships."""

import asyncio

from mxfleet.core.values.settings import ModelSettings
from mxfleet.llm.answer import Counts


async def cost(settings: ModelSettings, counts: Counts) -> float | None:
    """Dollars, or None if the price is not known."""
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
        except LookupError:  # No URL, or a gateway's: the model's maker sets the price.
            price = calc_price(usage, settings.model, provider_id=settings.provider)
    except (LookupError, ValueError):
        return None
    # The tables list some models with no figures, and those add up to nothing.
    return float(price.total_price) or None
