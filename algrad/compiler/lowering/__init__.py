"""Lowers a program on values to fused loops over buffers."""
