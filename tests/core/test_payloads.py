import json
from datetime import date
from typing import Annotated, get_origin

import pytest
from pydantic import AfterValidator, Field, PlainSerializer, SecretStr, create_model

from brakeline import InvalidInput
from brakeline.core.payloads import Checking, from_store, to_store


@pytest.mark.parametrize(
    ("field", "given", "data"),
    [
        ((int, Field(alias="X")), {"X": "1"}, {"X": 1}),
        ((int, Field(0, validation_alias="X")), {"X": 1}, {"x": 1}),
        ((int, Field(serialization_alias="X")), {"x": 1}, {"X": 1}),
        ((int, None), {}, {"x": None}),
        (Annotated[int, AfterValidator(lambda x: x + 1)], {"x": 1}, {"x": 2}),
        (Annotated[date, PlainSerializer(lambda x: f"{x:%d.%m.}")], {"x": date(2026, 1, 2)}, {"x": "02.01."}),
    ],
)
def test_a_valid_payload_reaches_the_phase_as_its_model_dumps_it(field, given, data):
    model = create_model("Payload", x=field)
    assert from_store("p", model, to_store("p", model, given, Checking(at_submit=True))) == data


def test_a_field_that_the_dump_leaves_out_is_still_stored():
    model = create_model("Payload", x=(str, Field("", exclude=True)))
    assert json.loads(to_store("p", model, {"x": "keep"}, Checking(at_submit=True))) == {"x": "keep"}


@pytest.mark.parametrize(
    "field",
    [
        (str, Field(exclude=True)),
        Annotated[str, PlainSerializer(len)],
        list[Annotated[str, PlainSerializer(len)]],
    ],
)
def test_a_large_field_that_the_model_leaves_out_or_shrinks_does_not_count(field):
    large = "x" * 2**21
    payload = create_model("Payload", x=field)(x=[large] if get_origin(field) is list else large)
    assert len(to_store("p", None, payload, Checking(at_submit=True))) < 20


Login = create_model("Login", x=list[SecretStr])


@pytest.mark.parametrize(
    ("model", "payload"), [(Login, {"x": ["hunter22"]}), (Login, Login(x=["a"])), (None, Login(x=["a"]))]
)
def test_a_secret_is_refused(model, payload):
    with pytest.raises(InvalidInput, match="secret's name"):
        to_store("p", model, payload, Checking(at_submit=True))
