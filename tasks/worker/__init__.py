"""A worker's start, its slots and its stop."""
