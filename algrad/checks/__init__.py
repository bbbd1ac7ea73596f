"""Dry runs, gradient checks and the conformance kit."""
