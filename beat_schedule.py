"""Every periodic entry."""
