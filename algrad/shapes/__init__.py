"""Symbolic sizes, conditions on them, the spec parser, and the shape environment."""
