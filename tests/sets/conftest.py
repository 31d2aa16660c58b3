import ctypes
import shutil
import subprocess

import numpy as np
import pytest

STRICT = "-std=c99 -O2 -Wall -Wextra -Werror -pedantic -Wshadow -Wvla -shared -fPIC"


class Compiled:
    """The functions of an exported C file, for rows of states."""

    def __init__(self, path, name):
        library = path.with_name(f"library{len(list(path.parent.iterdir()))}.so")
        subprocess.run(["cc", *STRICT.split(), path, "-o", library, "-lm"], check=True)
        self.library, self.name = ctypes.CDLL(str(library)), name
        self.library[f"{name}_contains"]  # raises if the name is another

    def call(self, name, *arrays, returns=ctypes.c_int):
        function = self.library[f"{self.name}_{name}"]
        function.restype = returns
        return np.array(
            [
                function(*(row.ctypes.data_as(ctypes.c_void_p) for row in rows))
                for rows in zip(*(np.ascontiguousarray(a, float) for a in arrays), strict=True)
            ]
        )

    def contains(self, x):
        return self.call("contains", x).astype(bool)

    def value(self, x):
        return self.call("value", x, returns=ctypes.c_double)

    def input(self, x, wanted):
        u = np.full(np.shape(wanted), np.nan)
        return self.call("input", x, wanted, u), u


@pytest.fixture
def compiled(tmp_path):
    """Writes a set as C, and compiles it with warnings as errors."""
    if not shutil.which("cc"):
        pytest.skip("There is no C compiler.")

    def build(found, stem="safe", name="safe", **options):
        found.to_c(path := tmp_path / f"{stem}.c", **options)
        return Compiled(path, name)

    return build
