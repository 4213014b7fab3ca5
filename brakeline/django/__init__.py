"""The Django app: add "brakeline.django" to INSTALLED_APPS."""
