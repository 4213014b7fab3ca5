"""Items and the sweep, as a program sees them."""
