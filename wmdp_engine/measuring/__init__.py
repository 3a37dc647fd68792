"""Measures under the certified policy, and choosing that policy under limits on them."""
