from celery import shared_task

from shop.models import Order


@shared_task(autoretry_for=(ConnectionError,), time_limit=60)
def confirm(order: int) -> str:
    return f"Thank you for ordering a {Order.objects.get(pk=order).item}."
