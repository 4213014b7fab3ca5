"""Takes up the project's settings, and finds its pipelines, once Django has loaded its models."""

import importlib.util
from typing import Any

from django.apps import AppConfig
from django.core.signals import setting_changed
from django.utils.module_loading import autodiscover_modules

from brakeline import django_settings, settings


def _follow(setting: str, **_: Any) -> None:
    if setting.startswith(settings.PREFIX):
        settings.read_again()


class BrakelineConfig(AppConfig):
    name = django_settings.APP
    label = "brakeline"

    def ready(self) -> None:
        settings.read_again()
        setting_changed.connect(_follow)  # `override_settings`
        autodiscover_modules("pipelines")
        if importlib.util.find_spec("django.tasks"):  # our backend defines its pipelines as it is made
            importlib.import_module("django.tasks").task_backends.all()
