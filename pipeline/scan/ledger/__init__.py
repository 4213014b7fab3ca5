"""The scan's SQL."""
