"""The Python API. The command line is built on it, and `brakeline` re-exports its public names."""
