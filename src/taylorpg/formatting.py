"""Numbers as people read them."""

from collections.abc import Callable


def format_return(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.4g}"


def format_estimate(
    value: float, interval: tuple[float, float] | None, show: Callable[[float], str] = format_return
) -> str:
    return show(value) + (" ({} to {})".format(*map(show, interval)) if interval else "")
