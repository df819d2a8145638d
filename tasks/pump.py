"""Runs slow outside calls many at a time, while claiming and recording them in batches."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import Generic, TypeVar

import structlog

T = TypeVar("T")
R = TypeVar("R")

log = structlog.get_logger()


class Pump(Generic[T, R]):
    """`claim` leases due rows, so whatever is lost between claiming and recording falls due again."""

    def __init__(
        self,
        name: str,
        *,
        claim: Callable[[int], list[T]],
        perform: Callable[[T], R],
        record: Callable[[list[R]], None],
        width: int,
    ) -> None:
        self._name, self._claim, self._perform, self._record, self._width = (
            name,
            claim,
            perform,
            record,
            width,
        )
        self._pool = ThreadPoolExecutor(width, thread_name_prefix=name)
        self._inbox: SimpleQueue[Future[R] | None] = SimpleQueue()
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    def poke(self) -> None:
        """Says that rows may be due."""
        self._inbox.put(None)

    def stop(self, timeout: float) -> None:
        """Claims no more, and records the calls under way."""
        self._stopping = True
        self.poke()
        self._thread.join(timeout)
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _run(self) -> None:
        in_flight, maybe_due = 0, False
        while in_flight or not self._stopping:
            arrived = [self._inbox.get()]
            arrived += [self._inbox.get() for _ in range(self._inbox.qsize())]
            done = [each for each in arrived if each is not None]
            in_flight -= len(done)
            maybe_due = maybe_due or len(done) < len(arrived)
            try:
                if done:
                    self._record([each.result() for each in done])
                if maybe_due and not self._stopping and (room := self._width - in_flight):
                    claimed = self._claim(room)
                    maybe_due = len(claimed) == room
                    for each in claimed:
                        self._pool.submit(self._perform, each).add_done_callback(self._inbox.put)
                        in_flight += 1
            except Exception:
                log.exception("a round failed; its rows will fall due again", pump=self._name)
