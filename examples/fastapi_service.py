"""Submits from an async handler.

uvicorn fastapi_service:app
BRAKELINE_IMPORTS=fastapi_service brakeline worker
"""

import pydantic
from fastapi import FastAPI, HTTPException

import brakeline


class Invoice(pydantic.BaseModel):
    number: int
    lines: list[float]


invoices = brakeline.Pipeline("invoices", payload=Invoice)
app = FastAPI()


@invoices.phase
def total(ctx: brakeline.Context, data: dict) -> float:
    return sum(data["lines"])


@app.post("/invoices", status_code=202)
async def bill(invoice: Invoice) -> dict:
    # A client that sends its request twice gets one job.
    job = await brakeline.asubmit(invoices, invoice, job_id=f"invoice-{invoice.number}")
    return {"job": job.id}


@app.get("/invoices/{number}")
def look(number: int) -> dict:
    try:
        job = brakeline.get(f"invoice-{number}")
    except brakeline.NotFound as error:
        raise HTTPException(404, str(error)) from None
    return {"status": job.status, "total": job.result}
