"""A Dramatiq broker on Redis for wake-ups, which may be lost and need not be repeated.

Dramatiq's own polls for messages, and keeps each until it is acknowledged. Here a queue is a sorted set, so a
wake-up that is still waiting serves for the next, and a worker takes one with a single blocking call.
"""

import threading
from typing import Any, cast

import redis
from dramatiq import Broker, Consumer, Message, MessageProxy
from dramatiq.errors import ConnectionClosed

_BLOCK_SECONDS = 1


def _key(queue_name: str) -> str:
    return f"livegate:{queue_name}"


class WakeUpBroker(Broker):
    def __init__(self, url: str) -> None:
        # No middleware: retries and due times live in rows, and every call already has a time limit.
        super().__init__(middleware=[])
        self.client = redis.Redis.from_url(url, socket_timeout=_BLOCK_SECONDS + 2, socket_connect_timeout=2)
        self._room: dict[str, threading.Semaphore] = {}

    def declare_queue(self, queue_name: str) -> None:
        self.queues[queue_name] = None

    def enqueue(self, message: Message[Any], *, delay: int | None = None) -> Message[Any]:
        assert delay is None, "due times live in rows"
        self.client.zadd(_key(message.queue_name), {message.encode(): 0})
        return message

    def consume(self, queue_name: str, prefetch: int = 1, timeout: int = 30_000) -> Consumer:
        # The count outlives a consumer, which Dramatiq replaces after a lost connection.
        room = self._room.setdefault(queue_name, threading.Semaphore(prefetch))
        return _Taker(self.client, _key(queue_name), room)


class _Taker(Consumer):
    """Holds only a few wake-ups, so that a busy worker leaves the next to an idle one."""

    def __init__(self, client: redis.Redis, key: str, room: threading.Semaphore) -> None:
        self._client, self._key, self._room = client, key, room

    def __next__(self) -> MessageProxy | None:
        if not self._room.acquire(timeout=_BLOCK_SECONDS):
            return None
        message = None
        try:
            if taken := self._client.bzpopmin(self._key, _BLOCK_SECONDS):
                message = MessageProxy(Message.decode(cast(bytes, taken[1])))
        except redis.RedisError as error:
            raise ConnectionClosed(error) from None
        finally:
            if message is None:
                self._room.release()
        return message

    def ack(self, message: MessageProxy) -> None:
        self._room.release()

    nack = ack
