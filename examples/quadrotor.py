"""A pilot steers a quadrotor at points beyond the walls, and the safety filter keeps it inside."""

import matplotlib.pyplot as plt
import numpy as np

import invariant as inv
from systems import planar_quadrotor as system

X, U = system.domain, system.inputs
START, HOVER = np.array([0, 1.5, 0, 0, 0, 0.0]), 0.5 * 9.81 / 2
TARGETS = np.array([[3, 2.4], [-1, 4], [-3, 0.8], [1, -1]])
TURN = 50  # steps towards each target

result = inv.estimate(system, X)


def pilot(x, target):
    """Proportional-derivative loops for the position and the tilt, which know of no limits."""
    sideways, upwards = 4 * (target - x[:2]) - 2.5 * x[3:5]
    torque = 6 * (np.clip(-sideways / 9.81, -0.8, 0.8) - x[2]) - x[5]
    return U.project(HOVER + upwards / 4 + np.array([-torque, torque]) / 2)


def fly(choose):
    """The states up to the first outside X, and whether each input was changed."""
    states, changed = [START], []
    for target in TARGETS.repeat(TURN, axis=0):
        u = choose(states[-1], wanted := pilot(states[-1], target))
        states.append(system(states[-1], u))
        changed.append((u != wanted).any())
        if not X.contains(states[-1]):
            break
    return np.array(states), np.array(changed)


(alone, _), (filtered, changed) = fly(lambda x, wanted: wanted), fly(result.safe_input)
print(f"Alone, the pilot leaves X after {len(alone) - 1} steps.")
print(f"The filter changes {changed.sum()} of {len(changed)} inputs, and the flight stays in X.")
assert X.contains(filtered).all()
assert not X.contains(alone[-1])

figure, (room, plane) = plt.subplots(
    1, 2, figsize=(11, 5), width_ratios=[4, 3], layout="constrained"
)
room.add_patch(plt.Rectangle(X.lower[:2], *(X.upper - X.lower)[:2], color="#c6dbef", label="room"))
room.plot(*TARGETS.T, "*", color="#777777", markersize=10, label="targets")
for x in filtered[::8]:  # the frame, from rotor to rotor
    arm = 0.15 * np.array([np.cos(x[2]), np.sin(x[2])])
    room.plot(*np.transpose([x[:2] - arm, x[:2] + arm]), color="#08458c", linewidth=2)
result.inner.plot(plane, states=[0, 3], at=START, color="#c6dbef", resolution=201)
for ax, states in ((room, [0, 1]), (plane, [0, 3])):
    ax.plot(*alone[:, states].T, "--", color="#d55e00", label="pilot alone")
    ax.plot(*alone[-1, states], "x", color="#d55e00", markersize=9)
    ax.plot(*filtered[:, states].T, color="black", linewidth=1, label="filtered")
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4, frameon=False, fontsize="small")
room.set(xlabel="position (m)", ylabel="height (m)", aspect="equal")
plane.set_ylim(1.15 * X.lower[3], 1.15 * X.upper[3])  # the pilot alone ends beyond X
plane.set(xlabel="position (m)\n(inner's slice for level flight at 1.5 m)", ylabel="speed (m/s)")

if __name__ == "__main__":
    figure.savefig("quadrotor.png", dpi=130)
