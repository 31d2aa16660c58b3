import numpy as np
import pytest

import invariant as inv
from invariant.bases import Legendre


@pytest.fixture(scope="session")
def ball():
    """Makes the set |x| ≤ radius in [−1, 1]ⁿ."""

    def make(radius, dim=2):
        features = Legendre(np.r_[np.zeros((1, dim), int), 2 * np.eye(dim, dtype=int)])
        coefficients = np.r_[dim / 3, np.full(dim, 2 / (3 * np.sqrt(5)))]
        return inv.ClosedForm(inv.Box([-1] * dim, [1] * dim), features, coefficients, radius**2)

    return make
