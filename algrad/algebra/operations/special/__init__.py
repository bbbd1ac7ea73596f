"""The special functions, which SciPy evaluates."""
