"""Git access: local repositories are read in place, remote ones through this worker's own mirrors."""
