"""Pull requests: what starts their reviews, and how those are posted."""
