"""Reaching repositories on GitHub."""
