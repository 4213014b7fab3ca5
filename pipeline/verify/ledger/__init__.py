"""The sweep's SQL."""
