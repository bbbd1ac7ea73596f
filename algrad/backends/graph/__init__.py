"""Reverse mode: `record` builds a graph of `nodes`, and `sweep` walks it backwards."""
