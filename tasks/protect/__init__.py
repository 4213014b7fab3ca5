"""The brakes on a team's own Celery app. docs/protect.md says what they promise."""
