"""Numerical methods, and the rules that differentiate them."""
