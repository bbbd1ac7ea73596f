"""Prints formulas as a textbook would, in LaTeX and in plain text.

`layout` decides order and parentheses for both, and `latex` and `text` have their vocabularies.
These are SymPy printers, so they know a class by its name and import none of algrad's.
"""
