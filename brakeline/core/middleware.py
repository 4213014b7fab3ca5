"""`around_phase`: functions that wrap every phase. Either side may be plain or async."""

import asyncio
import contextvars
import inspect
from collections import deque
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any, TypeVar

from brakeline.core.context import Context
from brakeline.errors import InvalidInput

Wrapper = TypeVar("Wrapper", bound=Callable[[Context, Callable[[], Any]], Any])

_wrappers: dict[object, Callable[..., Any]] = {}


def around_phase(function: Wrapper) -> Wrapper:
    """Wrap every phase in `function(ctx, call)`, which returns `call()`, or `await call()` if it is async.

    The first one registered is the outermost.
    """
    try:
        inspect.signature(function).bind("ctx", "call")
    except TypeError:
        raise InvalidInput(f"around_phase takes a function of (ctx, call), not {function!r}") from None
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise InvalidInput(f"{function!r} yields; a function for around_phase must return call()")
    # A module that is loaded again defines its functions again, and each must still wrap only once.
    name = getattr(function, "__qualname__", "<")
    is_named = inspect.isfunction(function) and "<" not in name
    _wrappers[(inspect.getfile(function), name) if is_named else object()] = function
    return function


def call(
    ctx: Context, phase: Callable[[], Any], wrapped: bool = True, run: Callable[[Any], Any] = asyncio.run
) -> Any:
    """What `phase` returns, through the wrappers. Unless one of them is async, `run` awaits the phase."""
    if not (wrapped and _wrappers):
        result = phase()
        return run(result) if inspect.iscoroutine(result) else result
    chain = _Chain(ctx, [*_wrappers.values(), phase], run)
    try:
        return chain.call(0)
    finally:
        chain.runner.close()


def has_wrappers() -> bool:
    return bool(_wrappers)


class _Chain:
    """The async links share one event loop, which stands still while a plain link runs.

    So plain code stays in the main thread, where a time limit can interrupt it, and may use Django's ORM.
    """

    def __init__(self, ctx: Context, links: list[Callable[..., Any]], run: Callable[[Any], Any]) -> None:
        self._ctx, self._links = ctx, links
        self._await = self._run if any(map(inspect.iscoroutinefunction, links[:-1])) else run
        self.runner = asyncio.Runner()  # it makes its loop on first use
        self._plain_calls: deque[tuple[Callable[[], Any], asyncio.Future[Any]]] = deque()

    def _start(self, index: int) -> Any:
        link = self._links[index]
        if index == len(self._links) - 1:
            return link()
        return link(
            self._ctx, partial(self._acall if inspect.iscoroutinefunction(link) else self.call, index + 1)
        )

    def call(self, index: int) -> Any:
        result = self._start(index)
        return self._await(result) if inspect.iscoroutine(result) else result

    async def _acall(self, index: int) -> Any:
        if inspect.iscoroutinefunction(self._links[index]):
            return await self._start(index)
        loop = asyncio.get_running_loop()
        answer = loop.create_future()
        self._plain_calls.append((partial(contextvars.copy_context().run, self.call, index), answer))
        loop.stop()
        result, error = await answer
        if error is not None:
            raise error
        return result

    def _run(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        loop = self.runner.get_loop()
        task = loop.create_task(coroutine)
        task.add_done_callback(lambda _: loop.stop())
        while not task.done():
            if not self._plain_calls:
                loop.run_forever()
                continue
            plain, answer = self._plain_calls.popleft()
            try:
                outcome: tuple[Any, BaseException | None] = plain(), None
            except BaseException as error:
                outcome = None, error
            if not answer.done():
                answer.set_result(outcome)
        return task.result()
