"""Checks a payload against its pipeline's model: at submit, and again at the claim."""

import json
from collections import deque
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass
from functools import lru_cache
from typing import Any, get_args

from pydantic import (
    BaseModel,
    ConfigDict,
    PlainSerializer,
    Secret,
    SecretBytes,
    SecretStr,
    ValidationError,
    WrapSerializer,
    model_validator,
)
from pydantic_core import PydanticSerializationError, to_jsonable_python

from brakeline.core import serialization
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


def _validate(model: type[BaseModel], stored: str, checking: Checking, pipeline: str) -> BaseModel:
    try:
        return model.model_validate_json(stored, context=checking, by_name=True)
    except ValidationError as error:
        # Not pydantic's own text, which quotes the input and so could quote a secret.
        problems = [
            f"{'.'.join(map(str, each['loc'])) or 'payload'}: {each['msg'].removeprefix('Value error, ')}"
            for each in error.errors()[:10]
        ]
        raise InvalidInput(f"invalid payload for {pipeline}: {'; '.join(problems)}") from None


def _dump(value: BaseModel) -> Any:
    return value.model_dump(mode="json", by_alias=True, round_trip=True)


def _refuse_secrets(pipeline: str, value: Any) -> None:
    """Their JSON is a row of asterisks, which the phase would get in their place."""
    if isinstance(value, Secret | SecretStr | SecretBytes):
        raise InvalidInput(
            f"a payload of {pipeline} is stored in the clear; pass a secret's name, not a Secret"
        )
    if isinstance(value, dict | list | tuple | set | frozenset):
        for inner in value.values() if isinstance(value, dict) else value:
            _refuse_secrets(pipeline, inner)


def _has_serializer(annotation: Any) -> bool:
    return isinstance(annotation, PlainSerializer | WrapSerializer) or any(
        map(_has_serializer, get_args(annotation))
    )


@lru_cache(maxsize=256)
def _dumped_as_held(model: type[BaseModel]) -> list[str]:
    """The fields that the model neither leaves out nor rewrites, and so cannot make smaller."""
    own = model.__pydantic_decorators__
    rewritten = {name for each in own.field_serializers.values() for name in each.info.fields}
    return [
        name
        for name, field in model.model_fields.items()
        if not (own.model_serializers or rewritten & {name, "*"} or field.exclude or field.exclude_if)
        and not any(map(_has_serializer, (field.annotation, *field.metadata)))
    ]


def _contents(value: Any) -> Collection[Any]:
    """What pydantic will write out for an object that `json` would refuse."""
    if isinstance(value, BaseModel):
        held = map(vars(value).get, _dumped_as_held(type(value)))
        return [*held, *(value.model_extra or {}).values()]
    if is_dataclass(value):
        return [getattr(value, field.name, None) for field in fields(value)]
    return value if isinstance(value, set | frozenset | deque) else ()


def _check_could_fit(payload: Any) -> None:
    """Before pydantic copies it, with every shared part as often as it occurs."""
    serialization.check_could_fit(payload, "the payload", serialization.PAYLOAD_BYTES, _contents)


def to_store(pipeline: str, model: type[BaseModel] | None, payload: Any, checking: Checking) -> str:
    """The JSON to keep: the model's dump, with defaults filled and values normalised, if that reads back."""
    if model is not None or isinstance(payload, BaseModel):
        _check_could_fit(payload)
    if payload is None:
        payload = {}
    elif isinstance(payload, BaseModel):
        _refuse_secrets(pipeline, payload.model_dump())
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
    dumped = serialization.to_json(_dump(value), "the payload", serialization.PAYLOAD_BYTES)
    with suppress(InvalidInput):
        if vars(_validate(model, dumped, Checking(at_submit=False), pipeline)) == vars(value):
            return dumped
    _refuse_secrets(pipeline, value.model_dump())
    return stored


def from_store(pipeline: str, model: type[BaseModel] | None, stored: str) -> Any:
    """What the first phase gets. The worker's model may be newer than the submitter's."""
    if model is None:
        return json.loads(stored)
    return _dump(_validate(model, stored, Checking(at_submit=False), pipeline))
