"""Passes: each is a function from program to program. `compiler/pipeline.py` has their order."""
