"""An order flow: a lock for each customer, a rate, a wait for the payment, undo, and a nightly schedule.

    export BRAKELINE_IMPORTS=orders
    brakeline up &
    brakeline submit orders '{"item": "kettle"}' --id order-1 --partition ada --start-within 300
    brakeline jobs signal order-1 paid '{"amount": 120}'

Without the signal, the order expires after an hour and its stock is released. Order a "piano" to see the
payment refunded too. Every step is written to orders.log.
"""

from pathlib import Path
from typing import Any

import brakeline
from brakeline import Context

orders = brakeline.Pipeline("orders", partition_limit=1, rate="100/m", partition_rate="10/s")
report = brakeline.Pipeline("orders-report")
report.schedule("0 2 * * *", tz="Europe/Berlin")


def record(ctx: Context, what: str) -> None:
    with Path("orders.log").open("a") as log:
        log.write(f"{ctx.job_id}: {what}\n")


@orders.phase
def reserve(ctx: Context, order: dict[str, str]) -> dict[str, str]:
    record(ctx, f"reserved a {order['item']} for {ctx.partition}")
    return {"item": order["item"]}


@orders.undo(reserve)
def release(ctx: Context, reservation: dict[str, str]) -> None:
    record(ctx, f"released the {reservation['item']}")


@orders.phase
def collect(ctx: Context, reservation: dict[str, str]) -> Any:
    # The phase starts again when the signal comes, so the wait goes before any side effect.
    payment = ctx.wait_for("paid", timeout=3600)
    record(ctx, f"booked {payment['amount']}")
    return payment


@orders.undo(collect)
def refund(ctx: Context, payment: dict[str, int]) -> None:
    record(ctx, f"refunded {payment['amount']}")


@orders.phase
def ship(ctx: Context, payment: dict[str, int]) -> str:
    item = ctx.results["reserve"]["item"]
    if item == "piano":
        raise brakeline.Refuse("no courier takes a piano")
    record(ctx, f"shipped the {item}")
    return f"{item}, paid with {payment['amount']}"


@report.phase
def count(ctx: Context, data: Any) -> str:
    shipped = brakeline.list_jobs(pipeline="orders", status="succeeded", limit=10_000)
    return f"{len(shipped)} shipped by {ctx.scheduled_for:%Y-%m-%d}"
