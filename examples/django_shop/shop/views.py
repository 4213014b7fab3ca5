from django.db import transaction
from django.http import HttpRequest, JsonResponse
from django.urls import path
from django.views.decorators.http import require_POST

from shop.models import Order
from shop.pipelines import shipping
from shop.tasks import confirm


@require_POST
def order(request: HttpRequest) -> JsonResponse:
    placed = Order.objects.create(item=request.POST.get("item", ""))
    job_id = f"order-{placed.pk}"
    # Any sooner, a worker could look for the order before it exists, or after it was rolled back.
    transaction.on_commit(lambda: shipping.submit({"order": placed.pk}, job_id=job_id))
    confirm.delay_on_commit(placed.pk)
    if not placed.item:
        transaction.set_rollback(True)
        return JsonResponse({"error": "name an item"}, status=400)
    return JsonResponse({"job": job_id}, status=202)


urlpatterns = [path("orders", order)]
