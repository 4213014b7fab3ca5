from celery import Celery

import brakeline

app = Celery("shop")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()
brakeline.protect(app)
