"""System identification: from transitions to a model, and an ensemble that shows its doubt."""

from invariant.identify.identification import Identified, identify
from invariant.identify.pairs import fewest_pairs

__all__ = ["Identified", "fewest_pairs", "identify"]
