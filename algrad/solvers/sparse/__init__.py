"""Sparse matrices as patterns and entries: products, solves, eigenpairs and Jacobians."""
