from fastapi import APIRouter, Request, Response

from brakeline import plugins
from brakeline_disk import tables

NAVIGATION = {"Disks": "/disks"}

router = APIRouter()


@router.get("/disks")
def disks(request: Request) -> Response:
    return plugins.page(request, "disk/disks.html", fullest=tables.fullest())
