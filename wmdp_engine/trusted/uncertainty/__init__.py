"""Confidence intervals, and the sets of laws that they allow."""
