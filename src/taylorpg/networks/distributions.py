"""Distributions over flat actions, in NumPy or JAX."""

import math
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from taylorpg.arrays import Array, Scalar, library_of

_HALF_LOG_TAU = 0.5 * math.log(math.tau)
_NEVER = -1e9

Actions = Float[Array, "*batch entries"]
PerSample = Float[Array, "*batch"]
PerChoice = Float[Array, "*batch entries choices"]
Bounds = Float[Array, "2 entries"]


def _log_normal_cdf(scores: Array) -> Array:
    """The logistic fit of Bowling and others (2009). It is within 0.00015 of the chance, and far cheaper."""
    return -library_of(scores).xp.logaddexp(0, -scores * (1.5976 + 0.07056 * scores**2))


class Gaussian(NamedTuple):
    mean: Actions
    log_std: Float[Array, " entries"]

    def sample(self, noise: Actions | None) -> Actions:
        """The action for standard normal `noise`; without any, the likeliest."""
        return self.mean if noise is None else self.mean + library_of(self.log_std).xp.exp(self.log_std) * noise

    def log_prob(self, actions: Actions, bounds: Bounds | None = None) -> PerSample:
        """With `bounds`, of the clipped action: all that lies beyond one is a single outcome, as it is to the task."""
        xp = library_of(self.mean).xp
        played = actions if bounds is None else xp.clip(actions, *bounds)
        scores = (played - self.mean) * xp.exp(-self.log_std)
        if bounds is None:
            return -0.5 * (scores**2).sum(-1) - (self.log_std + _HALF_LOG_TAU).sum()
        side, density = xp.sign(played - actions), -0.5 * scores**2 - self.log_std - _HALF_LOG_TAU
        return xp.where(side == 0, density, _log_normal_cdf(side * scores)).sum(-1)

    def scores(self, actions: Actions) -> Float[Array, "*batch outputs"]:
        """The gradient of `log_prob` in the mean, in units of the standard deviation."""
        return (actions - self.mean) * np.exp(-self.log_std)

    def entropy(self) -> Float[Array, ""]:
        return (self.log_std + 0.5 + _HALF_LOG_TAU).sum()

    def saturation(self, bounds: Bounds, logit_bound: Scalar) -> PerSample:
        """The squared distance by which the mean lies outside `bounds`."""
        return ((self.mean - library_of(self.mean).xp.clip(self.mean, *bounds)) ** 2).sum(-1)

    def kl(self, other: "Gaussian") -> PerSample:
        """KL(self ‖ other)."""
        exp = library_of(other.mean).xp.exp
        log_ratio = self.log_std - other.log_std
        shift = (self.mean - other.mean) * exp(-other.log_std)
        return (0.5 * (exp(2 * log_ratio) + shift**2 - 1) - log_ratio).sum(-1)


class Squashed(NamedTuple):
    """The tanh of a Gaussian (Haarnoja and others, 2018)."""

    mean: Actions
    log_std: Actions

    @classmethod
    def of(cls, means: Actions, spreads: Actions) -> "Squashed":
        """The log standard deviation lies between −5 and 0.5. Outputs of 0 give nearly uniform actions."""
        return cls(means, 0.5 - 5.5 * library_of(spreads).sigmoid(-spreads - 2))

    def sample(self, noise: Actions | None) -> Actions:
        return library_of(self.mean).xp.tanh(Gaussian(*self).sample(noise))

    def entropy_at(self, noise: Actions) -> PerSample:
        """An unbiased estimate of the entropy, from standard normal `noise`."""
        xp = library_of(self.mean).xp
        size = xp.abs(Gaussian(*self).sample(noise))
        log_slope = 2 * (math.log(2) - size - xp.log1p(xp.exp(-2 * size)))
        return (self.log_std + 0.5 + _HALF_LOG_TAU + log_slope).sum(-1)


class Categorical(NamedTuple):
    logits: PerChoice
    """Padded with a logit that is never chosen."""

    @classmethod
    def of(
        cls,
        outputs: Float[Array, "*batch outputs"],
        choices: tuple[int, ...],
        masks: Bool[Array, "*batch outputs"] | None = None,
    ) -> "Categorical":
        """From a network's outputs, one for each choice of each entry."""
        if masks is not None:
            outputs = library_of(outputs).xp.where(masks, outputs, _NEVER)
        if len(set(choices)) == 1:
            return cls(outputs.reshape(*outputs.shape[:-1], len(choices), choices[0]))
        slots = np.arange(max(choices))
        real = slots < np.array(choices)[:, None]
        columns = np.where(real, np.cumsum((0, *choices[:-1]))[:, None] + slots, 0)
        return cls(library_of(outputs).xp.where(real, outputs[..., columns], _NEVER))

    @property
    def possible(self) -> Bool[Array, "*batch entries choices"]:
        return self.logits > _NEVER

    def sample(self, noise: Float[Array, "*batch draws"] | None) -> Actions:
        """The action for Gumbel `noise`; without any, the likeliest."""
        logits = (
            self.logits if noise is None else self.logits + noise.reshape(*noise.shape[:-1], *self.logits.shape[-2:])
        )
        return logits.argmax(-1).astype(np.float32)

    def log_prob(self, actions: Actions, bounds: Bounds | None = None) -> PerSample:
        return (self._chosen(actions) * self._log_probs()).sum((-2, -1))

    def scores(self, actions: Actions) -> Float[Array, "*batch outputs"]:
        """The gradient of `log_prob` in the logits, flattened."""
        return (self._chosen(actions) - np.exp(self._log_probs())).reshape(*actions.shape[:-1], -1)

    def entropy(self) -> PerSample:
        return -self._expectation(self._log_probs())

    def saturation(self, bounds: Bounds, logit_bound: Scalar) -> PerSample:
        """The squared distance by which the logits lie outside ±`logit_bound`."""
        xp = library_of(self.logits).xp
        return (xp.maximum(xp.where(self.possible, xp.abs(self.logits), 0) - logit_bound, 0) ** 2).sum((-2, -1))

    def kl(self, other: "Categorical") -> PerSample:
        """KL(self ‖ other)."""
        return self._expectation(self._log_probs() - other._log_probs())

    def _chosen(self, actions: Actions) -> Bool[Array, "*batch entries choices"]:
        return actions[..., None] == np.arange(self.logits.shape[-1])

    def _expectation(self, values: PerChoice) -> PerSample:
        return (library_of(self.logits).xp.exp(self._log_probs()) * values).sum((-2, -1))

    def _log_probs(self) -> PerChoice:
        library = library_of(self.logits)
        shifted = self.logits - library.constant(self.logits).max(-1, keepdims=True)
        return shifted - library.xp.log(library.xp.exp(shifted).sum(-1, keepdims=True))


class Mixed(NamedTuple):
    """Continuous entries and then discrete ones, drawn independently."""

    box: Gaussian
    choice: Categorical

    def sample(self, noise: Float[Array, "*batch draws"] | None) -> Actions:
        normal, gumbel = (None, None) if noise is None else self._split(noise)
        return np.concatenate([self.box.sample(normal), self.choice.sample(gumbel)], -1, dtype=np.float32)

    def log_prob(self, actions: Actions, bounds: Bounds | None = None) -> PerSample:
        continuous, discrete = self._split(actions)
        return self.box.log_prob(continuous, bounds) + self.choice.log_prob(discrete)

    def scores(self, actions: Actions) -> Float[Array, "*batch outputs"]:
        continuous, discrete = self._split(actions)
        return np.concatenate([self.box.scores(continuous), self.choice.scores(discrete)], -1)

    def entropy(self) -> PerSample:
        return self.box.entropy() + self.choice.entropy()

    def saturation(self, bounds: Bounds, logit_bound: Scalar) -> PerSample:
        return self.box.saturation(bounds, logit_bound) + self.choice.saturation(bounds, logit_bound)

    def kl(self, other: "Mixed") -> PerSample:
        """KL(self ‖ other)."""
        return self.box.kl(other.box) + self.choice.kl(other.choice)

    def _split(self, joined: Array) -> tuple[Array, Array]:
        size = self.box.mean.shape[-1]
        return joined[..., :size], joined[..., size:]


Distribution = Gaussian | Categorical | Mixed


def box_and_choice(policy: Any) -> tuple[Any, Any]:
    """The continuous and the discrete part of a distribution, with None for one that it lacks."""
    if isinstance(policy, Mixed):
        return policy
    return (None, policy) if isinstance(policy, Categorical) else (policy, None)
