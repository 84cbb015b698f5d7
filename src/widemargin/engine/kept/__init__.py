"""Kernel values that are stored, cached or given by a user, and the choice of how to keep them."""
