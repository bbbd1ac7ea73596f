"""LLVM IR as text, and what it takes to run it."""
