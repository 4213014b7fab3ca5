"""Pydantic models, dataclasses and the other values that JSON has no type for."""

import inspect
from collections import deque
from collections.abc import Callable, Collection
from dataclasses import fields, is_dataclass
from datetime import date, time
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from types import SimpleNamespace
from typing import Any, get_args, get_type_hints
from uuid import UUID

from pydantic import BaseModel, PlainSerializer, Secret, SecretBytes, SecretStr, TypeAdapter, WrapSerializer
from pydantic_core import to_jsonable_python

from brakeline.errors import InvalidInput


def dump(value: BaseModel) -> Any:
    return value.model_dump(mode="json", by_alias=True, round_trip=True)


def refuse_secrets(value: Any) -> None:
    """Their JSON is a row of asterisks, which the phase would get in their place."""
    if isinstance(value, Secret | SecretStr | SecretBytes):
        raise InvalidInput("payloads and results are stored in the clear; pass a secret's name, not a Secret")
    held = (
        value.values()
        if isinstance(value, dict)
        else value
        if isinstance(value, list | tuple)
        else contents(value)
    )
    for inner in held:
        refuse_secrets(inner)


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


def contents(value: Any) -> Collection[Any]:
    """What pydantic will write out for an object that `json` would refuse."""
    if isinstance(value, BaseModel):
        held = map(vars(value).get, _dumped_as_held(type(value)))
        return [*held, *(value.model_extra or {}).values()]
    if is_dataclass(value):
        return [getattr(value, field.name, None) for field in fields(value)]
    return value if isinstance(value, set | frozenset | deque) else ()


def plain(value: Any) -> Any:
    """The `default` of `json`."""
    if isinstance(value, BaseModel) or (is_dataclass(value) and not isinstance(value, type)):
        refuse_secrets(value)
        return to_jsonable_python(value, by_alias=False, round_trip=True)
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, UUID | Decimal):
        return str(value)
    raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")


def _holds_a_model(annotation: Any) -> bool:
    is_model = inspect.isclass(annotation) and issubclass(annotation, BaseModel)
    return is_model or is_dataclass(annotation) or any(map(_holds_a_model, get_args(annotation)))


@lru_cache(maxsize=1024)
def adapter_for(phase: Callable[..., Any]) -> TypeAdapter[Any] | None:
    """For its `data`. Only that annotation is read, since the others may name what is not imported."""
    _ctx, data, *_ = [*inspect.signature(phase).parameters.values()] * 2
    only_data = SimpleNamespace(__annotations__={"data": data.annotation})
    try:
        names = getattr(inspect.unwrap(phase), "__globals__", {})
        annotation = get_type_hints(only_data, names, include_extras=True)["data"]
    except NameError as error:
        raise InvalidInput(f"typed=True needs the annotation of `data` at run time, and {error}") from None
    return TypeAdapter(annotation) if _holds_a_model(annotation) else None
