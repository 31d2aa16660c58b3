"""The safety filter as an action wrapper for Gymnasium's environments."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from invariant.arrays import Array
from invariant.domains import Finite
from invariant.methods.estimate import Estimate

try:
    import gymnasium
    from gymnasium import spaces
except ImportError as error:
    raise ImportError(
        'The wrappers need Gymnasium. Install it with: pip install "invariant-sets[gymnasium]"'
    ) from error

_ROUNDING = 1e-6  # of an input's half-range: actions are often kept in single precision


@dataclass(frozen=True)
class _Filter:
    """The filter between an action space and the inputs of a result."""

    result: Estimate
    space: Any
    state: Callable[[Any], ArrayLike] | None
    rate: float | None

    def __post_init__(self) -> None:
        U, space = getattr(self.result, "inputs", None), self.space
        if not isinstance(self.result, Estimate) or U is None:
            raise ValueError("The wrapper needs what estimate returns for a system with inputs.")
        if not isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete):
            raise ValueError(f"Actions from {space} are not rows of numbers. Flatten them first.")
        if (size := int(np.prod(space.shape or ()))) != U.dim:
            raise ValueError(
                f"The actions have {size} numbers and the result's inputs have {U.dim}. "
                "Estimate from this environment's own steps."
            )
        if np.issubdtype(space.dtype, np.integer) and not (
            isinstance(U, Finite) and (U.points == U.points.round()).all()
        ):
            raise ValueError(
                "The actions are whole numbers, and the result's inputs are not. "
                "List the actions for estimate, as in inputs=[0, 1]."
            )
        ends = U.points if isinstance(U, Finite) else np.array([U.lower, U.upper])
        if not all(space.contains(action) for action in self._as_actions(ends)):
            raise ValueError(
                f"The result counts on inputs beyond the action space, {space}. "
                "Estimate again with inputs that lie within it."
            )

    def __call__(self, observations: Any, actions: Any, count: int | None) -> tuple[Array, Array]:
        """The actions to apply, and which were changed. `count` is None for a single one."""
        if observations is None:
            raise ValueError("The filter has seen no state yet. Call reset() before step().")
        x = np.asarray(observations if self.state is None else self.state(observations), float)
        wanted = np.asarray(actions, float).reshape(count or 1, -1)
        u = self.result.safe_input(x.reshape(count or 1, -1), wanted, rate=self.rate)
        assert self.result.inputs is not None
        changed = (np.abs(u - wanted) > _ROUNDING * self.result.inputs.scale).any(axis=1)
        return self._as_actions(u), changed

    def _as_actions(self, u: Array) -> Array:
        return u.reshape(len(u), *self.space.shape).astype(self.space.dtype)


class SafeActions(gymnasium.ActionWrapper):
    """Passes each action through `result.safe_input`.

    `info["action"]` is the action that was applied, and `info["filtered"]` whether it was changed.

    Args:
        env: An environment whose actions are the result's inputs.
        result: What `estimate` returned.
        state: Gives the state from an observation. By default they are the same.
        rate: As for `safe_input`.
    """

    def __init__(
        self,
        env: gymnasium.Env,
        result: Estimate,
        *,
        state: Callable[[Any], ArrayLike] | None = None,
        rate: float | None = None,
    ) -> None:
        super().__init__(env)
        self._filter, self._observation = _Filter(result, env.action_space, state, rate), None

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        self._observation, info = self.env.reset(**options)
        return self._observation, info

    def action(self, action: Any) -> Any:
        return self._filter(self._observation, action, None)[0][0]

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        (safe,), (changed,) = self._filter(self._observation, action, None)
        self._observation, reward, failed, over, info = self.env.step(safe)
        info = {**info, "action": safe, "filtered": bool(changed)}
        return self._observation, reward, failed, over, info


class SafeVectorActions(gymnasium.vector.VectorActionWrapper):
    """`SafeActions` for a vector environment. Filtering many at once is much faster.

    `state` takes the observations of all the environments together.
    """

    def __init__(
        self,
        env: gymnasium.vector.VectorEnv,
        result: Estimate,
        *,
        state: Callable[[Any], ArrayLike] | None = None,
        rate: float | None = None,
    ) -> None:
        super().__init__(env)
        self._filter = _Filter(result, env.single_action_space, state, rate)
        self._observations = None

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        self._observations, info = self.env.reset(**options)
        return self._observations, info

    def actions(self, actions: Any) -> Any:
        return self._filter(self._observations, actions, self.num_envs)[0]

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        safe, changed = self._filter(self._observations, actions, self.num_envs)
        self._observations, rewards, failed, over, info = self.env.step(safe)
        every = np.ones(self.num_envs, bool)  # Gymnasium's masks say which environments have a key
        info = {**info, "action": safe, "_action": every, "filtered": changed, "_filtered": every}
        return self._observations, rewards, failed, over, info
