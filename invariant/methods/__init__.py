"""The ways to find an invariant set."""
