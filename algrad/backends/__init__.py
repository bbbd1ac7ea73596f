"""The interpreters. Each writes `apply`, and gets every operation from the layer below."""
