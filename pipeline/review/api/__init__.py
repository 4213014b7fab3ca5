"""Reviews, as a program sees them."""
