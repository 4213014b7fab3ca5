"""The review's SQL."""
