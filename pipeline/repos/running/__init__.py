"""Runs a repository's own commands, locally or in a sandbox."""
