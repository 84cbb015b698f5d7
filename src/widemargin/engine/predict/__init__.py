"""Kernel sums for queries, and the votes and probabilities that follow from them."""
