"""The linear kernel's primal method."""
