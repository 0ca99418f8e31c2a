"""Learners that see only the total loss of the action they played."""

import numpy as np
from jaxtyping import Float

from jaxbandits.reference import tensors
from jaxbandits.reference.arms import ArmPolicy, arm_of
from jaxbandits.reference.distributions import softmax
from jaxbandits.reference.setting import Setting, outer_products


class Exp3Tensor(ArmPolicy):
    """Exp3-Tensor (Algorithm 3) with the exact estimator of equation (7).

    With Θ the sum of the estimates so far, μ the design and ℓ the total loss:

        π(A | x) = (1 - γ) softmax_A(-η xᵀ Θ A) + γ μ(A)
        Ψ = E[x xᵀ ⊗ A Aᵀ], over the contexts and A ~ π(· | x)
        Θ += Ψ⁻¹(x Aᵀ) ℓ

    Ψ is inverted on the span of the actions, which may be smaller than R^K.
    """

    def __init__(self, setting: Setting, eta: float, gamma: float) -> None:
        self.setting, self.eta, self.gamma = setting, eta, gamma
        self.theta = np.zeros((setting.d, setting.K))
        self._basis = _span_basis(setting.actions)
        self._context_table = setting.weighted_outer_products()
        self._action_table = outer_products(setting.actions @ self._basis)
        self._refresh_policy()

    def _refresh_policy(self) -> None:
        log_weights = (-self.eta * self.setting.points @ self.theta) @ self.setting.actions.T
        self._policy = (1 - self.gamma) * softmax(log_weights) + self.gamma * self.setting.design

    def update(
        self, context: int, action: Float[np.ndarray, " K"], losses: Float[np.ndarray, " K"]
    ) -> None:
        d, rank = self.setting.d, self._basis.shape[1]
        psi = (self._context_table.T @ self._policy @ self._action_table).reshape(d, d, rank, rank)
        observed = np.outer(self.setting.points[context], action @ self._basis) * (losses @ action)
        estimate = np.linalg.solve(tensors.flatten(psi), tensors.flatten(observed))
        self.theta += tensors.unflatten(estimate, d) @ self._basis.T
        self._refresh_policy()


class ComBand(ArmPolicy):
    """ComBand (Cesa-Bianchi and Lugosi, 2012), which ignores the context.

    With L the sum of the estimates so far, μ the design and ℓ the total loss:

        π(A) = (1 - γ) softmax_A(-η Lᵀ A) + γ μ(A)
        L += E_π[A Aᵀ]⁻¹ A ℓ

    The inverse is taken on the span of the actions, which may be smaller than R^K.
    """

    def __init__(self, setting: Setting, eta: float, gamma: float) -> None:
        self.setting, self.eta, self.gamma = setting, eta, gamma
        self.cumulative_losses = np.zeros(setting.K)
        self._basis = _span_basis(setting.actions)
        self._coordinates = setting.actions @ self._basis
        self._refresh_policy()

    def _refresh_policy(self) -> None:
        log_weights = -self.eta * (self.setting.actions @ self.cumulative_losses)
        self._policy = (1 - self.gamma) * softmax(log_weights) + self.gamma * self.setting.design

    def update(
        self, context: int, action: Float[np.ndarray, " K"], losses: Float[np.ndarray, " K"]
    ) -> None:
        second_moment = (self._coordinates.T * self._policy) @ self._coordinates
        observed = (action @ self._basis) * (losses @ action)
        self.cumulative_losses += self._basis @ np.linalg.solve(second_moment, observed)
        self._refresh_policy()


class RealLinExp3(ArmPolicy):
    """RealLinExp3 (Neu and Olkhovskaya, 2020), with each of the N actions as an unrelated arm.

    With θ_a the sum of arm a's estimates so far, and ℓ the total loss:

        π(a | x) = (1 - γ) softmax_a(-η xᵀ θ_a) + γ / N
        θ_a += E_x[π(a | x) x xᵀ]⁻¹ x ℓ, for the arm played
    """

    def __init__(self, setting: Setting, eta: float, gamma: float) -> None:
        self.setting, self.eta, self.gamma = setting, eta, gamma
        self.theta = np.zeros((setting.d, setting.N))
        self._context_table = setting.weighted_outer_products()
        self._refresh_policy()

    def _refresh_policy(self) -> None:
        log_weights = -self.eta * (self.setting.points @ self.theta)
        self._policy = (1 - self.gamma) * softmax(log_weights) + self.gamma / self.setting.N

    def update(
        self, context: int, action: Float[np.ndarray, " K"], losses: Float[np.ndarray, " K"]
    ) -> None:
        x, d, arm = self.setting.points[context], self.setting.d, arm_of(self.setting, action)
        covariance = (self._policy[:, arm] @ self._context_table).reshape(d, d)
        self.theta[:, arm] += np.linalg.solve(covariance, x * (losses @ action))
        self._refresh_policy()


def _span_basis(actions: Float[np.ndarray, "N K"]) -> Float[np.ndarray, "K rank"]:
    """Orthonormal columns that span the same space as the actions."""
    _, _, right_vectors = np.linalg.svd(actions, full_matrices=False)
    return right_vectors[: np.linalg.matrix_rank(actions)].T
