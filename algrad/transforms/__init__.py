"""Functions from functions to functions: derivatives, batches, compiled code and formulas."""
