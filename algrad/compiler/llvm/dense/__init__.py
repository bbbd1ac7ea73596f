"""Dense factorisations and solves in float64, for sizes that are known only when they run."""
