"""A random agent never fails in Gymnasium's CartPole, behind a filter learned from its steps."""

import time

import gymnasium
import numpy as np

import invariant as inv
from invariant.environments import SafeVectorActions

NAME, PAIRS = "CartPole-v1", 5000
EPISODES, STEPS = 50, 500
# An episode fails beyond 2.4 m or 12 degrees. The limits on the two speeds are our own.
X = inv.Box([-2.4, -3, -0.209, -3], [2.4, 3, 0.209, 3])


def record():
    """One random step from each of many states. Whole random episodes never get far from rest."""
    env, rows = gymnasium.make(NAME), []
    env.action_space.seed(0)
    for x in X.sample(PAIRS):
        env.reset()
        env.unwrapped.state, action = x, env.action_space.sample()
        rows.append((x, env.step(action)[0], [action]))
    return inv.Transitions(*map(np.array, zip(*rows, strict=True)))


def play(envs):
    """How many of the first episodes fail, and the share of the actions that were changed."""
    envs.reset(seed=0)
    envs.action_space.seed(0)
    running, failures, changed = np.ones(EPISODES, bool), 0, []
    while running.any():
        _, _, failed, over, info = envs.step(envs.action_space.sample())
        failures += (failed & running).sum()
        running &= ~(failed | over)
        changed.append(np.mean(info.get("filtered", 0)))
    return failures, np.mean(changed)


data, start = record(), time.perf_counter()
result = inv.estimate(data, X, inputs=[0, 1])
share, seconds = result.inner.volume(2000).share, time.perf_counter() - start
print(f"The set, {share:.0%} of X, took {seconds:.0f} s.")

envs = gymnasium.make_vec(NAME, EPISODES, max_episode_steps=STEPS)
alone, _ = play(envs)
filtered, changed = play(SafeVectorActions(envs, result))
print(f"Of {EPISODES} episodes, {alone} fail without the filter and {filtered} with it.")
print(f"It changed {changed:.0%} of the actions.")
assert filtered == 0
assert alone > 0
assert share > 0.3  # pushing to the side that an LQR asks for keeps 35%
