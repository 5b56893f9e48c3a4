"""The Markov chain of one policy, and the linear algebra on it."""

import itertools
from collections.abc import Iterator
from numbers import Integral

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from taylorpg.errors import SettingError
from taylorpg.exact.mdp import MAX_ENTRIES, MDP, distribution
from taylorpg.expansion import Expansion


class Chain:
    """Factorises I − γP once for each γ, however many orders use it."""

    def __init__(self, mdp: MDP, policy: ArrayLike) -> None:
        self.mdp = mdp
        self.policy = distribution("policy", policy, (mdp.states, mdp.actions))
        self.matrix = np.einsum("sa,sat->st", self.policy, mdp.transitions)
        self.rewards = (self.policy * mdp.rewards).sum(axis=1)
        self._factors: dict[float, tuple[np.ndarray, np.ndarray]] = {}

    def solve(
        self, gamma: float, vector: Float[np.ndarray, " states"], transposed: bool = False
    ) -> Float[np.ndarray, " states"]:
        """(I − γP)⁻¹ vector, or the same with Pᵀ."""
        from scipy.linalg import lu_factor, lu_solve

        if gamma not in self._factors:
            if gamma == 1:
                self._require_an_end()
            self._factors[gamma] = lu_factor(np.eye(self.mdp.states) - gamma * self.matrix, check_finite=False)
        return lu_solve(self._factors[gamma], vector, trans=int(transposed), check_finite=False)

    def powers(
        self, gamma: float, scale: float, vector: Float[np.ndarray, " states"], transposed: bool = False
    ) -> Iterator[Float[np.ndarray, " states"]]:
        """vector, N vector, N² vector, ... for N = scale · (I − γP)⁻¹ P, or for Nᵀ."""
        matrix = self.matrix.T if transposed else self.matrix
        while True:
            yield vector
            vector = scale * self.solve(gamma, matrix @ vector, transposed)

    def series(
        self, expansion: Expansion, vector: Float[np.ndarray, " states"], transposed: bool = False
    ) -> Float[np.ndarray, "orders states"]:
        """Mᵏ vector for each order k."""
        if (expansion.order + 1) * self.mdp.rewards.size > MAX_ENTRIES:
            raise SettingError(f"order × states × actions must be at most {MAX_ENTRIES:,}. Lower the order.")
        powers = self.powers(expansion.gamma, expansion.gap, vector, transposed)
        return np.array(list(itertools.islice(powers, expansion.order + 1)))

    def terms(self, expansion: Expansion) -> Float[np.ndarray, "orders states"]:
        """Mᵏ V_γ."""
        return self.series(expansion, self.solve(expansion.gamma, self.rewards))

    def q_terms(self, expansion: Expansion) -> Float[np.ndarray, "orders states actions"]:
        """One step of look-ahead from V's terms spares the larger state-action chain."""
        terms = self.terms(expansion)
        ahead = expansion.gamma * terms
        ahead[1:] += expansion.gap * terms[:-1]
        result = np.tensordot(ahead, self.mdp.transitions, axes=(1, 2))
        result[0] += self.mdp.rewards
        return result

    def occupancy_terms(self, expansion: Expansion) -> Float[np.ndarray, "orders states"]:
        """They sum to Σ_t w_K(t) Pr(x_t = x)."""
        return self.series(expansion, self.solve(expansion.gamma, self.mdp.start, transposed=True), transposed=True)

    def sum_over(
        self, horizon: int | None, vector: Float[np.ndarray, " states"], transposed: bool = False
    ) -> Float[np.ndarray, " states"]:
        """Σ_{t<T} Pᵗ vector, or the same with Pᵀ."""
        matrix, total = self.matrix.T if transposed else self.matrix, np.zeros_like(vector)
        for _ in range(checked_horizon(horizon)):
            total = vector + matrix @ total
        return total

    def _require_an_end(self) -> None:
        can_end = newly = (self.policy * self.mdp.termination).any(axis=1)
        while newly.any():
            newly = self.matrix[:, newly].any(axis=1) & ~can_end
            can_end = can_end | newly
        if not can_end.all():
            raise SettingError(
                f"A discount of 1 needs a chain that ends, but from state {np.argmin(can_end)} this policy never "
                "terminates. Use a discount below 1 or a finite horizon, or give an absorbing state a row of zeros."
            )


def plain(gamma: float) -> Expansion:
    """An ordinary discount, checked."""
    return Expansion(gamma, gamma, 0)


def checked_horizon(horizon: int | None) -> int:
    if not isinstance(horizon, Integral) or not 0 <= int(horizon) <= 10**7:
        raise SettingError(f"This needs a horizon of 0 to 10,000,000 steps, not {horizon!r}.")
    return int(horizon)
