"""Find the states of a system that stay within bounds for ever, from a simulator or from data."""

import lazy_loader

# The public names stand in __init__.pyi. Each is imported on first use, so that the command's
# --help does not wait for SciPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
