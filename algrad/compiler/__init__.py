"""From a traced program to machine code, one pass to a file."""
