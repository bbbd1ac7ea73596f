"""Other people's code, made interpretable."""
