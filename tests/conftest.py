import os
from pathlib import Path

# Before NumPy loads: the threads of parallel test workers would fight over the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# Tests that start Python in another folder must find this clone, whether or not it is installed.
_PATHS = [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")]
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, _PATHS))
