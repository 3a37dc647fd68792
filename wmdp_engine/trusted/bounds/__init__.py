"""From an Abstraction and a Witness to guaranteed numbers."""
