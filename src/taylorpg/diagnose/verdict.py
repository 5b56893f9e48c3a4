"""What the gradients say of a run's discount."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from taylorpg.diagnose.agreement import compare, jackknife_margin
from taylorpg.expansion import Expansion

# What counts as a gain in agreement worth having, as agreeing well, and as being the same update.
WORTHWHILE, WELL, SAME = 0.2, 0.5, 0.95
# How many times less noisy a shorter discount must be to be worth a change.
QUIETER = 4
# The part of the far-sighted gradient that a discount must see to be long enough.
MOST = 0.8


class Verdict(NamedTuple):
    name: str
    """too-short, too-long, long-enough or cannot-tell."""
    order: int | None
    """The order to try, if the discount is too short."""
    text: str


class Advice(NamedTuple):
    """Words the settings to try, for the way in which the agent was trained."""

    is_sb3: bool = False
    is_automatic: bool = False

    def to_try(self, **settings: float) -> str:
        if self.is_sb3:
            fixed = ", ".join(f"{name}={value:.6g}" for name, value in settings.items())
            automatic, ending = "the class in taylorpg.sb3 without gamma, or with", "."
        else:
            fixed = " ".join(f"--{name.replace('_', '-')} {value:.6g}" for name, value in settings.items())
            automatic, ending = "--gamma auto, or", ", and confirm it with taylorpg study."
        if self.is_automatic:
            return f"This run chose its own horizon, so try a fixed one: {fixed}{ending}"
        return f"Try {automatic} {fixed}{ending}"


_FOR_A_FIXED_RUN = Advice()


def judge(
    gradients: Float[np.ndarray, "groups curves parameters"],
    curves: list[Expansion],
    own: int,
    was_cut: bool = False,
    advice: Advice = _FOR_A_FIXED_RUN,
) -> Verdict:
    agreement = compare(gradients)
    cosines, left_out = agreement.cosines, agreement.left_out
    longer = np.arange(own + 1, len(curves))
    # How much better each longer curve's update serves that curve than this run's does.
    gains = cosines[longer, longer] - cosines[longer, own]
    # Every longer curve is a chance of a false alarm, so they share the 5%.
    margins = jackknife_margin(left_out[:, longer, longer] - left_out[:, longer, own], 0.05 / max(len(longer), 1))
    if (missed := longer[(gains > margins) & (gains > WORTHWHILE)]).size:
        return _too_short(cosines[missed[-1]], curves, own, missed[-1], advice)
    if was_cut:
        return Verdict("cannot-tell", None, "These data cannot tell: episodes did not reach their end. Raise --steps.")
    if too_long := _too_long(gradients, curves, own, advice):
        return too_long
    agrees = agreement.value[own] - agreement.margin[own] > WELL and (gains + margins < 2 * WORTHWHILE).all()
    if agrees or agreement.raw_cosines[own, -1] > SAME:
        return _same_direction(gradients.mean(axis=0), cosines[-1, -1], own)
    return Verdict(
        "cannot-tell",
        None,
        f"These data cannot tell: {agreement.noise[-1]:.0%} of the far-sighted gradient is noise, and no other horizon "
        "is clearly better than this run's. Raise --steps, or compare discounts with taylorpg study.",
    )


def _same_direction(means: Float[np.ndarray, "curves parameters"], signal_share: float, own: int) -> Verdict:
    """Pointing the same way for now proves little if much of what actions do lies beyond the horizon."""
    seen, whole = means[own] @ means[-1], signal_share * means[-1] @ means[-1]
    if seen < MOST * whole:
        return Verdict(
            "cannot-tell",
            None,
            f"These data cannot tell: a longer horizon points the same way for now, but this run's sees only "
            f"{seen / whole:.0%} of the far-sighted gradient. Compare discounts with taylorpg study.",
        )
    return Verdict("long-enough", None, "The discount is long enough here: a longer one would point the same way.")


def _too_short(
    agreements: Float[np.ndarray, " curves"], curves: list[Expansion], own: int, longest: int, advice: Advice
) -> Verdict:
    """`agreements` are with the `longest` curve whose gradient this run surely misses."""
    gains = (agreements - agreements[own])[own + 1 : longest + 1]
    place = own + 1 + int(np.argmax(gains >= 0.75 * gains.max()))
    order = curves[place].order or 2 * max(curves[-2].order, 1)
    return Verdict(
        "too-short",
        order,
        f"The discount is too short here: a longer horizon agrees with the far-sighted gradient by "
        f"{agreements[place]:.2f}, and this run's by {agreements[own]:.2f}. "
        + advice.to_try(gamma=curves[own].gamma, gamma_prime=curves[-1].gamma, order=order),
    )


def _too_long(
    gradients: Float[np.ndarray, "groups curves parameters"], curves: list[Expansion], own: int, advice: Advice
) -> Verdict | None:
    """If a shorter curve has a sure gradient, to which the rest of this run's horizon adds only noise."""
    noise = gradients.var(axis=0).sum(axis=-1)
    for place in range(own):
        pair = compare(np.stack([gradients[:, place], gradients[:, own] - gradients[:, place]], axis=1))
        sure, added = pair.cosines.diagonal() - jackknife_margin(pair.left_out.diagonal(0, 1, 2), 0.05)
        is_noise = added < 0 and pair.cosines[1, 1] < WELL
        if sure > WELL and is_noise and noise[own] > QUIETER * noise[place]:
            return Verdict(
                "too-long",
                None,
                f"The discount is too long here: beyond a horizon of {curves[place].horizon:.0f} only noise shows, "
                f"and it makes the gradient's variance {noise[own] / noise[place]:,.0f} times as large. "
                + advice.to_try(gamma=curves[place].gamma, order=0),
            )
    return None
