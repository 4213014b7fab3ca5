"""The installation's own work: sending alerts, and pruning."""
