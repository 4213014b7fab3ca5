"""Divide a change among its sources of findings, one child job a batch."""

from brakeline.pipeline.review import analysers
from brakeline.pipeline.review.change import Change
from brakeline.pipeline.review.findings import Json
from brakeline.pipeline.review.model import pieces
from brakeline.pipeline.review.settings import review_settings
from brakeline.pipeline.scan.languages import BY_SUFFIX, suffix_of


def divide(change: Change, with_model: bool) -> list[Json]:
    """Each batch names its source and the files that it answers for."""
    config = change.config
    batches: list[Json] = []
    edited = [file for file in change.reviewed.values() if file.patch]
    code = [file.path for file in edited if file.script or suffix_of(file.path) in BY_SUFFIX]
    if config.duplication and code:
        batches.append({"source": "duplication", "paths": code})
    for analyser in config.analysers:
        if paths := analysers.files_for(analyser, change):
            batches.append({"source": "analyser", "name": analyser.name, "paths": paths})
    if with_model and config.model and (review_settings().models or review_settings().model_url):
        for some in pieces.batches(edited, review_settings().model_batch_tokens):
            paths = list(dict.fromkeys(piece.path for piece in some))
            batches.append({"source": "model", "paths": paths, "pieces": some})
    return batches


def label(batch: Json) -> str:
    return str(batch.get("name", batch["source"]))
