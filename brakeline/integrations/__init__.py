"""Sentry and OpenTelemetry. Neither is imported, or told anything, unless the application has set it up."""
