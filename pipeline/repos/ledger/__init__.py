"""The registry's SQL."""
