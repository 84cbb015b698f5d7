"""Kernel values as they are computed, and bounds on their rounding."""
