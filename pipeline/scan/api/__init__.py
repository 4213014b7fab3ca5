"""Scans, as a program sees them."""
