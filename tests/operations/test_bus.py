"""Wake-ups on a real Redis."""

from livegate.tasks.broker import BlockingBroker
from livegate.tasks.bus import wake_up


def test_wake_ups_fold_into_one_that_is_waiting_but_not_into_one_that_was_taken(redis):
    broker = BlockingBroker(redis.url)
    consumer = broker.consume("decide", prefetch=10)
    first, *_ = [broker.enqueue(wake_up("decide")) for _ in range(5)]
    assert next(consumer).message_id == first.message_id
    later = broker.enqueue(wake_up("decide"))
    assert next(consumer).message_id == later.message_id
    broker.client.close()
