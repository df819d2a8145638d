"""Dramatiq on Redis, picking messages up as they arrive instead of polling for them.

This extends Dramatiq's private consumer and knows its keys, which is why its version is pinned exactly.
"""

import threading
from typing import Any

import redis
from dramatiq.broker import MessageProxy
from dramatiq.brokers.redis import RedisBroker, _RedisConsumer
from dramatiq.errors import ConnectionClosed

NAMESPACE = "livegate"
_BLOCK_SECONDS = 1
_ENQUEUE_IF_EMPTY = """
if redis.call("llen", KEYS[1]) == 0 then
    redis.call("hset", KEYS[2], ARGV[1], ARGV[2])
    redis.call("rpush", KEYS[1], ARGV[1])
end
"""


class BlockingBroker(RedisBroker):
    def __init__(self, url: str) -> None:
        client = redis.Redis.from_url(url, socket_timeout=_BLOCK_SECONDS + 2, socket_connect_timeout=2)
        # No middleware: retries and due times live in rows, and every call already has a time limit.
        super().__init__(client=client, namespace=NAMESPACE, middleware=[])  # type: ignore[no-untyped-call]
        self._enqueue_if_empty = client.register_script(_ENQUEUE_IF_EMPTY)

    @property
    def consumer_class(self) -> Any:
        return _BlockingConsumer

    def do_enqueue(self, queue_name: str, message_id: str, message: bytes) -> None:
        """A message that is still waiting will be read after the sender's commit, so it serves for both."""
        key = f"{NAMESPACE}:{queue_name}"
        self._enqueue_if_empty(keys=[key, f"{key}.msgs"], args=[message_id, message])


class _BlockingConsumer(_RedisConsumer):
    def __init__(self, broker: BlockingBroker, queue_name: str, prefetch: int, timeout: int) -> None:
        # The stock consumer sleeps for up to `timeout` when it finds nothing; this one has already waited.
        super().__init__(broker, queue_name, prefetch, 1)  # type: ignore[no-untyped-call]
        self._acked = threading.Event()

    def ack(self, message: MessageProxy) -> None:
        try:
            super().ack(message)  # type: ignore[no-untyped-call]
        except (redis.RedisError, ConnectionClosed):
            pass  # A repeated wake-up does nothing, so no worker waits on Redis to say that it is done.
        finally:
            self._acked.set()

    def __next__(self) -> MessageProxy | None:
        key = f"{NAMESPACE}:{self.queue_name}"
        try:
            if not self.message_cache:
                self._acked.clear()
                if self.outstanding_message_count >= self.prefetch:
                    self._acked.wait(_BLOCK_SECONDS)
                    return None
                # Moves the list's head onto itself: it returns once there is a message, and removes nothing.
                if self.broker.client.blmove(key, key, _BLOCK_SECONDS, "LEFT", "LEFT") is None:
                    return None
            message: MessageProxy | None = super().__next__()  # type: ignore[no-untyped-call]
        except redis.RedisError as error:
            raise ConnectionClosed(error) from None
        return message
