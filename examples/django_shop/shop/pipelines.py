import brakeline
from shop.models import Order

shipping = brakeline.Pipeline("shipping")


@shipping.phase
def ship(ctx: brakeline.Context, data: dict) -> str:
    order = Order.objects.get(pk=data["order"])
    order.shipped = True  # safe to do twice, as a phase must be
    order.save()
    return order.item
