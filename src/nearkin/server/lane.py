"""An endpoint's own threads, so that slow work holds up neither the event loop nor other endpoints."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from nearkin.server.endpoint import Endpoint

THREADS = 8
SMALL_BODY = 4096  # Bytes. Larger requests gain little from company, and would slow it.
MOST_GATHERED = 64
PATIENCE = 0.01  # Seconds that small requests wait for the batch ahead of them.


class Lane:
    """Small requests that arrive while a batch is being answered form the next. A lone one never waits.

    Only the event loop's thread touches the state.
    """

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        # Apart, so that large requests cannot take every thread from small ones.
        self._small, self._large = (ThreadPoolExecutor(THREADS, "serve") for _ in range(2))
        self._waiting: list[tuple[bytes, asyncio.Future[bytes | Exception]]] = []
        self._ahead: asyncio.Future[list[bytes | Exception]] | None = None

    async def respond(self, body: bytes) -> bytes | Exception:
        loop, is_small = asyncio.get_running_loop(), len(body) <= SMALL_BODY
        if not (is_small and self._endpoint.answer_together):
            threads = self._small if is_small else self._large
            return (await loop.run_in_executor(threads, self._endpoint.respond, [body]))[0]
        outcome: asyncio.Future[bytes | Exception] = loop.create_future()
        self._waiting.append((body, outcome))
        if self._ahead is None:
            self._start_batch(loop)
        return await outcome

    def _start_batch(self, loop: asyncio.AbstractEventLoop) -> None:
        batch, self._waiting = self._waiting[:MOST_GATHERED], self._waiting[MOST_GATHERED:]
        work = loop.run_in_executor(self._small, self._endpoint.respond, [body for body, _ in batch])
        self._ahead = work

        def make_way() -> None:
            if self._ahead is work:
                self._ahead = None
                if self._waiting:
                    self._start_batch(loop)

        def finish(_: object) -> None:
            timer.cancel()
            make_way()
            for (_, outcome), result in zip(batch, work.result(), strict=True):
                if not outcome.cancelled():
                    outcome.set_result(result)

        timer = loop.call_later(PATIENCE, make_way)
        work.add_done_callback(finish)
