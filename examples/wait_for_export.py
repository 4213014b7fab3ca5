"""Waits for another system's file without holding a worker, and reports however it ends.

`python wait_for_export.py FILE`
"""

import sys
from pathlib import Path

import pydantic

import brakeline


class Export(pydantic.BaseModel):
    path: str
    every: float = 0.5


report = brakeline.Pipeline("export-report")
export = brakeline.Pipeline("export", payload=Export, max_retries=0, on_end=report)


@export.phase(max_waits=3)
def arrive(ctx: brakeline.Context, data: dict) -> int:
    if not Path(data["path"]).exists():
        raise brakeline.Later(data["every"], f"{data['path']} has not arrived")
    return Path(data["path"]).stat().st_size


@report.phase
def write(ctx: brakeline.Context, ending: dict) -> None:
    Path("export-report.txt").write_text(f"{ending['status']}: {ending['error'] or 'no error'}\n")


if __name__ == "__main__":
    print(brakeline.run(export, {"path": sys.argv[1]}))
