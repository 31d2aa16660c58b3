"""Named matrices as JSON, and as a MATLAB file."""

from __future__ import annotations

import io
import json
from collections.abc import Mapping, Sequence

import numpy as np

from invariant.arrays import Array


def json_text(arrays: Mapping[str, Array], names: Sequence[str]) -> str:
    content = {name: values.tolist() for name, values in arrays.items()}
    return json.dumps({**content, "names": list(names)}, allow_nan=False) + "\n"


def matlab_file(arrays: Mapping[str, Array], names: Sequence[str]) -> bytes:
    from scipy.io import savemat  # slow to import

    file = io.BytesIO()
    savemat(file, {**arrays, "names": np.array(names, object)}, oned_as="column")
    return file.getvalue()
