"""System identification: from transitions to a model, and an ensemble that shows its doubt."""

from invariant.identify.identification import Identified, fewest_pairs, identify

__all__ = ["Identified", "fewest_pairs", "identify"]
