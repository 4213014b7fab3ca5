"""The protected app of `brakeline drill`. Its broker is in its worker's memory, so it touches no other."""

import os
import signal
import time
from typing import Any

from celery import Celery, signals

from brakeline.tasks.protect.protection import protect

app = Celery("drill", broker="memory://", set_as_current=False)
app.conf.update(
    broker_transport_options={"polling_interval": 0.05},
    task_default_queue="brakeline.drill.tasks",
    worker_enable_remote_control=False,
    worker_lost_wait=0.1,
)
protect(app, exclude=["celery.*"])


def die() -> None:
    time.sleep(0.5)  # the pool overlooks a death that it sees before it has heard that the task began
    os.kill(os.getpid(), signal.SIGKILL)


def resend(task: Any) -> None:
    task.apply_async(task_id=f"{task.request.id}-retry1")
    raise RuntimeError("this drill fails on purpose")


app.task(die, name="drill.task.die", brakes={"alert": False}, acks_late=True, reject_on_worker_lost=True)
app.task(resend, name="drill.task.resend", brakes={"alert": False}, bind=True)


def _send(**_: Any) -> None:
    for act in ("die", "resend"):
        app.send_task(f"drill.task.{act}", task_id=f"drill-{os.environ['DRILL_ID']}-{act}")


signals.worker_ready.connect(_send)
