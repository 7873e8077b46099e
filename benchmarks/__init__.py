"""Speed and calibration, each measured beside its target."""
