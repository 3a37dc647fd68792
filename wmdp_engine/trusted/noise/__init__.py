"""What samples or a declared law say of the noise."""
