"""A Django project with a protected Celery task, and a pipeline, for each order.

export DJANGO_SETTINGS_MODULE=shop.settings SHOP_BROKER_URL=redis://localhost/0
python -m django migrate --run-syncdb
python -m django runserver
celery -A shop worker                               # runs the task
BRAKELINE_IMPORTS=shop.pipelines brakeline worker   # runs the pipeline
"""

from shop.celery import app

__all__ = ["app"]
