import os
import secrets

SECRET_KEY = secrets.token_hex()
ALLOWED_HOSTS = ["127.0.0.1", "localhost"]
INSTALLED_APPS = ["brakeline.django", "shop"]
ROOT_URLCONF = "shop.views"
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "shop.db", "ATOMIC_REQUESTS": True}}
CELERY_BROKER_URL = os.environ.get("SHOP_BROKER_URL")
BRAKELINE_WORKER_CONCURRENCY = 2
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
