"""Phases that run out of memory, and values that would if they were written out as JSON."""

import json

import pytest

from brakeline import InvalidInput
from brakeline.core.serialization import MIB, to_json

PRELUDE = """
import collections, dataclasses, functools, json, mmap, resource, typing
import psutil, pydantic, brakeline

def leave(megabytes):
    most = psutil.Process().memory_info().vms + megabytes * 2**20
    resource.setrlimit(resource.RLIMIT_AS, (most, resource.getrlimit(resource.RLIMIT_AS)[1]))

def hoard():
    kept = None
    while True:
        kept = [kept, str(id(kept))]

class Box(pydantic.BaseModel, extra="allow"):
    x: typing.Any = None

@dataclasses.dataclass
class Record:
    x: typing.Any

wide = ["x" * 10**6] * 10**4
nested = functools.reduce(lambda inner, _: [inner, inner], range(60), [])
cyclic = ["x" * 10**5]
cyclic.append({"again": cyclic})

plain = brakeline.Pipeline("plain", max_retries=0)
typed = brakeline.Pipeline("typed", payload=Box)

@typed.phase
def keep(ctx, data):
    return data

@plain.phase
def evaluate(ctx, data):
    leave(200)
    return eval(data["code"])
"""

TOO_LARGE = [
    "wide",
    "nested",
    "'x' * 150 * 2**20",
    "[{'k' * 10**6: 1}] * 10**4",
    "[10**4000] * 10**5",
    "[[0.5] * 10**4] * 10**5",
    "collections.OrderedDict(x=tuple(wide))",
]


def errors_of_phases(site, python, codes):
    script = f"print(json.dumps([brakeline.run('plain', dict(code=code)).error for code in {codes}]))"
    return json.loads(site.call([python, "-c", PRELUDE + script]).stdout)


@pytest.mark.parametrize("code", ["bytearray(2**30)", "hoard()", "mmap.mmap(-1, 2**30)"])
def test_a_phase_that_runs_out_of_memory_says_so(site, python, code):
    (error,) = errors_of_phases(site, python, [code])
    assert error.startswith("the phase ran out of memory")


def test_a_huge_result_carry_or_child_is_refused_in_bounded_memory(site, python):
    fans = ["brakeline.FanOut('plain', [], carry=wide)", "brakeline.FanOut('typed', [{'x': nested}])"]
    *errors, cyclic = errors_of_phases(site, python, [*TOO_LARGE, *fans, "cyclic"])
    assert [error for error in errors if "over the limit of" not in error] == []
    assert "cannot be stored as JSON: Circular reference" in cyclic


@pytest.mark.parametrize("pipeline", ["plain", "typed"])
def test_a_huge_payload_is_refused_in_bounded_memory(site, python, pipeline):
    codes = [f"dict(x={code})" for code in TOO_LARGE] + ["Box(x=nested)", "Box(y=Record(nested))"]
    if pipeline == "typed":
        codes += [
            "dict(x=Box(x=nested))",
            "dict(x=collections.deque([nested]))",
            "dict(x={bytes(150 * 2**20)})",
        ]
    script = f"""
brakeline.submit({pipeline!r})
leave(200)
for code in {[*codes, "dict(x=cyclic)"]}:
    try:
        print(code, brakeline.submit({pipeline!r}, eval(code)))
    except brakeline.InvalidInput as error:
        print(error)
"""
    *errors, cyclic = site.call([python, "-c", PRELUDE + script]).stdout.splitlines()
    assert ["over the limit of 1 MiB" in error for error in errors] == [True] * len(codes)
    assert "cannot be stored as JSON: Circular reference" in cyclic


@pytest.mark.parametrize("item", [0, -7, 8, 10**30, 0.5, None, True, "", "é", [], {}, {"": 0}, {1: [[]]}])
def test_a_value_of_exactly_the_limit_is_stored(item):
    value = [[item] * 100] * 100
    text = json.dumps(value, separators=(",", ":"))
    assert to_json(value, "it", len(text)) == text
    with pytest.raises(InvalidInput, match="over the limit"):
        to_json(value, "it", len(text) - 1)


def test_a_value_that_is_nested_too_deep_is_refused():
    value = []
    for _ in range(100_000):
        value = [value]
    with pytest.raises(InvalidInput, match="cannot be stored as JSON"):
        to_json(value, "it", MIB)
