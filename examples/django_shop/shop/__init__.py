"""A Django project with a protected Celery task, and a pipeline, for each order.

export DJANGO_SETTINGS_MODULE=shop.settings SHOP_BROKER_URL=redis://localhost/0
python manage.py migrate --run-syncdb
python manage.py runserver
celery -A shop worker               # runs the task
python manage.py brakeline worker   # runs the pipeline
"""

from shop.celery import app

__all__ = ["app"]
