"""Tells a job's whole story, so that `jobs show` alone answers "why did it stop?"."""

import json
import textwrap

from brakeline.api.jobs import Job, Receipt
from brakeline.cli.text import brief, when
from brakeline.core.policy import TASK_PHASE
from brakeline.core.states import Reason, Status

_FAILED_CHILDREN = 3
_NEXT_STEP = {
    Reason.REFUSED: "A refusal is not retried. Fix the cause, then `brakeline jobs retry` or `rerun`.",
    Reason.RETRIES_EXHAUSTED: "It stopped retrying. Fix the cause, then `brakeline jobs retry` or `rerun`.",
    Reason.CIRCUIT_BREAKER: "The breaker overrode its cap. Fix the cause, then `brakeline jobs rerun`.",
    Reason.CHILD_FAILED: "Fix the child's cause; `brakeline jobs retry` then runs only unfinished children.",
    Reason.UNCONFIRMED: "If you know that it did not run, `brakeline jobs retry` sends it again.",
    Reason.EXPIRED: "If it is still wanted, `brakeline jobs retry` or `rerun` it.",
}


def _block(title: str, text: str | None) -> list[str]:
    return [f"    {title}:", textwrap.indent(text.rstrip(), "      ")] if text and text.strip() else []


def receipt_lines(receipt: Receipt) -> list[str]:
    took = (
        f" after {(receipt.finished_at - receipt.started_at).total_seconds():.2f} s"
        if receipt.finished_at
        else ""
    )
    worker = f" on {receipt.worker}" if receipt.worker else ""
    return [
        f"  {receipt.attempt_id}  {receipt.phase}  {receipt.outcome}{took}"
        f"  ({when(receipt.started_at)}{worker})",
        *([textwrap.indent(receipt.error, "    ")] if receipt.error else []),
        *_block("traceback", receipt.traceback),
        *_block("log", receipt.log),
    ]


def _children_lines(job: Job) -> list[str]:
    counts = {status: sum(child.status == status for child in job.children) for status in Status}
    lines = ["", "children: " + ", ".join(f"{count} {status}" for status, count in counts.items() if count)]
    troubled = [child for child in job.children if child.error and child.status != Status.CANCELLED]
    for child in troubled[:_FAILED_CHILDREN]:
        lines += ["", *(textwrap.indent(line, "  ") for line in story(child, advice=False))]
    if len(troubled) > _FAILED_CHILDREN:
        lines.append(f"  and {len(troubled) - _FAILED_CHILDREN} more with errors")
    return lines


def story(job: Job, advice: bool = True) -> list[str]:
    fields = job.to_dict(detail=False)
    facts = {
        "pipeline": f"{job.pipeline}, at phase {job.phase}",
        "attempt": f"{job.attempt} of {fields['cap']} (the breaker stops at {fields['breaker']})",
        "error": job.error,
        "waiting for": job.waiting_for,
        "next run": when(job.next_run_at) if job.next_run_at and job.receipts else None,
        "progress": job.progress and "{:g} of {:g}".format(*job.progress),
        "partition": job.partition,
        "scheduled": job.scheduled_for and when(job.scheduled_for),
        "parent": job.parent_id,
        "rerun of": job.rerun_of,
        "reruns": ", ".join(each.id for each in job.reruns),
        "ancestry": job.generation > 1 and f"generation {job.generation:,}, from {', '.join(job.ancestry)}",
        "submitted": when(job.created_at),
        "payload": brief(json.dumps(job.payload, ensure_ascii=False), 300),
        "result": job.status == Status.SUCCEEDED and brief(json.dumps(job.result, ensure_ascii=False), 300),
    }
    if job.phase == TASK_PHASE:  # Celery counts its retries, and they are not attempts
        facts["pipeline"] = f"the Celery task {job.pipeline}"
        facts["attempt"] = f"{job.attempt} (only a crash or a resent id adds one, up to {fields['cap']})"
    lines = [f"{job.id}: {job.status}" + (f" ({job.reason})" if job.reason else "")]
    lines += [f"  {name + ':':<13}{value}" for name, value in facts.items() if value]
    if job.receipts:
        lines += ["", "receipts:", *(line for receipt in job.receipts for line in receipt_lines(receipt))]
    if job.children:
        lines += _children_lines(job)
    for undo in job.undos:
        lines += [
            "",
            f"undo of {undo.phase}:",
            *(textwrap.indent(line, "  ") for line in story(undo, advice)),
        ]
    if advice and job.undos:
        lines += ["", "Undoing has begun, so only `brakeline jobs rerun` runs it again."]
    elif advice and job._by_hand and job.status == Status.FAILED and job.reason in _NEXT_STEP:
        lines += ["", _NEXT_STEP[job.reason]]
    return lines
