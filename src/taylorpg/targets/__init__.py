"""Advantages and value targets from a rollout, at a fixed or an automatic horizon."""

from taylorpg.settings import DiscountSettings, HorizonConstants
from taylorpg.targets.automatic import AutomaticDiscount
from taylorpg.targets.rule import Discount, Experience, Targets

__all__ = ["Discount", "Experience", "Targets", "choose_discount"]


def choose_discount(settings: DiscountSettings, constants: HorizonConstants) -> Discount:
    # It needs JAX, and the Stable-Baselines3 classes use this package without.
    from taylorpg.targets.fixed import FixedDiscount

    return (AutomaticDiscount if settings.is_automatic else FixedDiscount)(settings, constants)
