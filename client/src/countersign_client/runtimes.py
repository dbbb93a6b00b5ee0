"""The client is written once, as coroutines. With `Blocking` they never suspend, so they need no event loop."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


class Blocking:
    async def call(self, function: Callable[..., T], *args: Any) -> T:
        return function(*args)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def state(self, graph: Any, config: Any) -> Any:
        return graph.get_state(config)

    async def invoke(self, graph: Any, input: Any, config: Any, **options: Any) -> None:
        graph.invoke(input, config, **options)


class Awaiting:
    async def call(self, function: Callable[..., T], *args: Any) -> T:
        return await asyncio.to_thread(function, *args)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def state(self, graph: Any, config: Any) -> Any:
        return await graph.aget_state(config)

    async def invoke(self, graph: Any, input: Any, config: Any, **options: Any) -> None:
        await graph.ainvoke(input, config, **options)


Runtime = Blocking | Awaiting


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        coroutine.send(None)
    except StopIteration as done:
        return done.value
    raise AssertionError("A blocking call was suspended.")
