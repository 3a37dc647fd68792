"""A finite model that is given."""
