"""Kernel values, computed, cached or stored, and bounds on their rounding."""
