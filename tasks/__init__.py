"""The actors, the sweeps and the producer."""

from livegate.tasks.producer import Producer

__all__ = ["Producer"]
