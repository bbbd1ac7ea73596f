"""Short cuts."""
