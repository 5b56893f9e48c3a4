"""How far each update looks, and how its advantages are estimated. Each rule is one file with its own state."""

from taylorpg.discounting.automatic import AutomaticDiscount
from taylorpg.discounting.rule import Discount, Experience, Lesson
from taylorpg.settings import DiscountSettings

__all__ = ["Discount", "Experience", "Lesson", "choose_discount"]


def choose_discount(settings: DiscountSettings) -> Discount:
    # It needs JAX, and the Stable-Baselines3 classes use this room without.
    from taylorpg.discounting.fixed import FixedDiscount

    return AutomaticDiscount(settings) if settings.is_automatic else FixedDiscount(settings)
