"""The search for total cost, and for a probability with no limit on steps."""

from wmdp_engine.search.ending.witness import search_ending

__all__ = ["search_ending"]
