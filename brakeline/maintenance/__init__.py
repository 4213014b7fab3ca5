"""The installation's own upkeep, one duty a file."""
