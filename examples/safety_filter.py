"""A safety filter, learned from data, keeps a reckless controller between two walls."""

import matplotlib.pyplot as plt
import numpy as np

import invariant as inv
from systems import double_integrator as system

STARTS, STEPS = 1000, 1000
X, U = system.domain, system.inputs

data = inv.sample(system, X, 10_000, inputs=U)  # all that the filter ever sees of the system
result = inv.estimate(data, X, inputs=U)
starts = X.sample(4 * STARTS, seed=1)
starts = starts[result.inner.contains(starts)][:STARTS]


def reckless(step):
    """Full force, to one side and then the other, wherever the state is."""
    return np.sign(np.sin(step / 40 + np.arange(STARTS)) + 1e-9)[:, None]


def run(choose):
    states = [starts]
    for step in range(STEPS):
        states.append(system(states[-1], choose(states[-1], reckless(step))))
    states = np.array(states)
    escapes = ~X.contains(states.reshape(-1, 2)).reshape(-1, STARTS).all(axis=0)
    return states, escapes.sum()


alone, escapes_alone = run(lambda x, wanted: wanted)
filtered, escapes = run(result.safe_input)
print(f"Of {STARTS:,} runs, {escapes_alone:,} escape without the filter and {escapes} with it.")
assert escapes == 0
assert escapes_alone > 0

figure, (plane, course) = plt.subplots(1, 2, figsize=(10, 4.6), layout="constrained")
result.inner.plot(plane).set(xlabel="position", ylabel="speed")
plane.plot(*filtered[:300, :4].transpose(2, 0, 1), color="black", linewidth=0.8)
course.axhspan(-1, 1, color="#c6dbef", label="allowed")
course.plot(alone[:400, 0, 0], "--", color="#d55e00", label="reckless alone")
course.plot(filtered[:400, 0, 0], color="black", label="filtered")
course.set(xlabel="step", ylabel="position", ylim=(-2, 2))
course.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False, fontsize="small")

if __name__ == "__main__":
    figure.savefig("safety-filter.png", dpi=130)
