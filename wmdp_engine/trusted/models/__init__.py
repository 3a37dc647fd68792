"""From a problem, its data and a recipe to an Abstraction."""
