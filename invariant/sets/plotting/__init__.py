"""Pictures of sets: regions, outlines, surfaces, slices and shadows."""

from invariant.sets.plotting.figures import overlaid, plot_pairs, side_by_side
from invariant.sets.plotting.panel import Drawing, plot

__all__ = ["Drawing", "overlaid", "plot", "plot_pairs", "side_by_side"]
