"""Named sizes, conditions on them, specs, and the environment that decides what is left open."""
