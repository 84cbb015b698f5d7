"""Fits the sigmoids that turn a classifier's decision values into probabilities."""
