"""The primitive operations, a family to a file."""
