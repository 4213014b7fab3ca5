"""Checks a payload against its pipeline's model: at submit, and again at the claim."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic import (
    BaseModel,
    ConfigDict,
    ValidationError,
    model_validator,
)
from pydantic_core import PydanticSerializationError, to_jsonable_python

from brakeline.core import models, serialization
from brakeline.errors import InvalidInput


@dataclass
class Checking:
    """A validator's `info.context`."""

    at_submit: bool
    remote: bool = False  # the request came over the network, so it may name nothing on this machine
    local: bool = False  # set by a validator whose value is a path: the job then runs only on this machine


class KnownKeys(BaseModel):
    """Refuses an unknown key with the list of valid ones, which pydantic's own refusal lacks."""

    model_config = ConfigDict(defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _only_known_keys(cls, given: Any) -> Any:
        if isinstance(given, dict) and (unknown := sorted(given.keys() - cls.model_fields.keys())):
            raise InvalidInput(
                f"unknown key {unknown[0]!r}; the valid ones are {', '.join(cls.model_fields)}"
            )
        return given


def _problems(error: ValidationError) -> str:
    """Not pydantic's own text, which quotes the input and so could quote a secret."""
    return "; ".join(
        f"{'.'.join(map(str, each['loc'])) or 'payload'}: {each['msg'].removeprefix('Value error, ')}"
        for each in error.errors()[:10]
    )


def _validate(model: type[BaseModel], stored: str, checking: Checking, pipeline: str) -> BaseModel:
    try:
        return model.model_validate_json(stored, context=checking, by_name=True)
    except ValidationError as error:
        raise InvalidInput(f"invalid payload for {pipeline}: {_problems(error)}") from None


def as_annotated(name: str, phase: Callable[..., Any], data: Any) -> Any:
    if (adapter := models.adapter_for(phase)) is None:
        return data
    try:
        return adapter.validate_json(json.dumps(data), context=Checking(at_submit=False), by_name=True)
    except ValidationError as error:
        raise InvalidInput(f"invalid data for phase {name!r}: {_problems(error)}") from None


def _check_could_fit(payload: Any) -> None:
    """Before pydantic copies it, with every shared part as often as it occurs."""
    serialization.check_could_fit(payload, "the payload", serialization.PAYLOAD_BYTES)


def to_store(pipeline: str, model: type[BaseModel] | None, payload: Any, checking: Checking) -> str:
    """The JSON to keep: the model's dump, with defaults filled and values normalised, if that reads back."""
    if model is not None or isinstance(payload, BaseModel):
        _check_could_fit(payload)
    if payload is None:
        payload = {}
    elif isinstance(payload, BaseModel):
        models.refuse_secrets(payload.model_dump())
        payload = payload.model_dump(mode="json", by_alias=model is None, round_trip=True)
    if model is not None:  # a model's fields may be given as dates, paths, UUIDs and the like
        try:
            payload = to_jsonable_python(payload)
        except (PydanticSerializationError, ValueError) as error:
            raise InvalidInput(f"the payload cannot be stored as JSON: {error}") from None
    stored = serialization.to_json(payload, "the payload", serialization.PAYLOAD_BYTES)
    if model is None:
        return stored
    value = _validate(model, stored, checking, pipeline)
    _check_could_fit(value)  # its defaults and validators may have added to it
    dumped = serialization.to_json(models.dump(value), "the payload", serialization.PAYLOAD_BYTES)
    with suppress(InvalidInput):
        if vars(_validate(model, dumped, Checking(at_submit=False), pipeline)) == vars(value):
            return dumped
    models.refuse_secrets(value.model_dump())
    return stored


def from_store(pipeline: str, model: type[BaseModel] | None, stored: str) -> Any:
    """What the first phase gets. The worker's model may be newer than the submitter's."""
    if model is None:
        return json.loads(stored)
    return models.dump(_validate(model, stored, Checking(at_submit=False), pipeline))
