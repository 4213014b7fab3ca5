import shutil

from brakeline import Context, Pipeline
from brakeline_disk import tables
from brakeline_disk.settings import Settings

disk = Pipeline("disk")


@disk.phase(timeout=60)
def measure(ctx: Context, data: object) -> int:
    path = Settings.current().disk_path
    usage = shutil.disk_usage(path)
    percent = round(100 * usage.used / usage.total)
    tables.record(ctx.job_id, str(path), percent)
    return percent
