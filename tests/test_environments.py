import numpy as np
import pytest

import invariant as inv

gymnasium = pytest.importorskip("gymnasium")
from invariant.environments import SafeActions, SafeVectorActions  # noqa: E402

X, PEDAL = inv.Box([-1], [1]), gymnasium.spaces.Box(-1, 1, (1,))


def step(x, u):
    """Beyond |x| = 0.5, no input holds the state."""
    return 1.2 * x + 0.1 * u


class Runaway(gymnasium.Env):
    """It shows the state in percent. Discrete actions are 0 and 1, for −1 and 1."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,), float)

    def __init__(self, actions=PEDAL):
        self.action_space = actions

    def reset(self, *, seed=None, options=None):
        self.x = np.zeros(1)
        return 100 * self.x, {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.x = step(self.x, action if self.action_space.shape else 2 * action - 1)
        return 100 * self.x, 0.0, not X.contains(self.x), False, {}


@pytest.fixture(scope="module")
def result():
    return inv.estimate(step, X, inputs=inv.Box([-1], [1]))


def test_actions_pass_until_the_edge(result):
    env = SafeActions(Runaway(), result, state=lambda seen: seen / 100)
    with pytest.raises(ValueError, match=r"reset\(\)"):
        env.step(np.ones(1))
    env.reset()
    seen, _, failed, _, infos = zip(*(env.step(np.ones(1, "f")) for _ in range(60)), strict=True)
    assert not any(failed)
    assert 45 < seen[-1] <= 50
    assert (infos[0]["filtered"], infos[0]["action"], infos[-1]["filtered"]) == (False, 1, True)


def test_many_environments_with_discrete_actions():
    result = inv.estimate(lambda x, u: step(x, 2 * u - 1), X, inputs=[0, 1])
    envs = gymnasium.vector.SyncVectorEnv([lambda: Runaway(gymnasium.spaces.Discrete(2))] * 2)
    envs = SafeVectorActions(envs, result, state=lambda seen: seen / 100)
    envs.reset()
    seen = np.array([envs.step(np.array([0, 1]))[0] for _ in range(60)])
    assert -50 <= seen[:, 0].min() < -20
    assert 20 < seen[:, 1].max() <= 50


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        (gymnasium.spaces.Discrete(2), "List the actions"),
        (gymnasium.spaces.Box(-1, 1, (2,)), "2 numbers"),
        (gymnasium.spaces.Box(-0.5, 0.5, (1,)), "beyond the action space"),
        (gymnasium.spaces.Text(3), "not rows of numbers"),
    ],
)
def test_the_actions_must_be_the_inputs(result, actions, message):
    with pytest.raises(ValueError, match=message):
        SafeActions(Runaway(actions), result)
