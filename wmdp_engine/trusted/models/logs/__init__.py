"""A model from a log of transitions alone."""
