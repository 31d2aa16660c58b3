"""How far to trust a set: trials on fresh states, and bounds on what they leave open."""

from invariant.audit.calibration import calibrate
from invariant.audit.report import Report
from invariant.audit.validation import validate

__all__ = ["Report", "calibrate", "validate"]
