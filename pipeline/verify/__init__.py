"""The verification sweep, and the runners that carry out a repository's commands."""
