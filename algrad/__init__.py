"""One model, many interpreters."""
