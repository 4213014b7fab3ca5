"""A Django project that submits a job for each order.

export DJANGO_SETTINGS_MODULE=shop.settings
python -m django migrate --run-syncdb
python -m django runserver
BRAKELINE_IMPORTS=shop.pipelines brakeline worker
"""
