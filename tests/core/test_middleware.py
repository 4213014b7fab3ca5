"""`around_phase`, with every mix of plain and async."""

import asyncio
import itertools
import threading
from contextvars import ContextVar

import pytest

import brakeline
from brakeline.core import middleware

path = ContextVar("path", default="")


@pytest.fixture(autouse=True)
def no_wrappers(monkeypatch):
    monkeypatch.setattr(middleware, "_wrappers", {})


def link(name, is_async, loops, seen, last=None):
    """A wrapper, or with `last`, a phase."""

    def plain(ctx=None, call=last):
        assert threading.current_thread() is threading.main_thread()
        with pytest.raises(RuntimeError):  # or Django's ORM would refuse to work
            asyncio.get_running_loop()
        before = path.set(path.get() + name)
        try:
            return call()
        finally:
            path.reset(before)
            seen.append(name)

    async def awaiting(ctx=None, call=None):
        loops.add(asyncio.get_running_loop())
        path.set(path.get() + name)
        try:
            await asyncio.sleep(0)
            return last() if last else await call()
        finally:
            seen.append(name)

    return awaiting if is_async else plain


@pytest.mark.parametrize("kinds", list(itertools.product([False, True], repeat=4)), ids=str)
def test_wrappers_nest_in_order_and_share_their_context_loop_and_errors(kinds):
    loops, seen = set(), []
    for name, is_async in zip("abc", kinds, strict=False):
        brakeline.around_phase(link(name, is_async, loops, seen))
    assert middleware.call(None, link("!", kinds[3], loops, seen, path.get)) == "abc!"
    assert (seen, len(loops)) == (list("!cba"), any(kinds))

    def stop():
        raise GeneratorExit("like the interruption at a time limit, it is no Exception")

    seen.clear()
    with pytest.raises(GeneratorExit, match="time limit"):
        middleware.call(None, link("!", kinds[3], loops, seen, stop))
    assert seen == list("!cba")


def test_what_cannot_wrap_is_refused():
    def yields(ctx, call):
        yield

    for function, why in ((lambda ctx: None, r"\(ctx, call\)"), (yields, "yields"), (3, "not 3")):
        with pytest.raises(brakeline.InvalidInput, match=why):
            brakeline.around_phase(function)
