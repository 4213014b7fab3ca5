"""The dashboard, the HTTP API and the metrics. Each route only calls the Python API."""
