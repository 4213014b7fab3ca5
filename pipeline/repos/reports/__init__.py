"""What the formats of a scan's report and a review's have in common."""
