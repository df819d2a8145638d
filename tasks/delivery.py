"""Delivers events to webhook endpoints and Slack."""

from collections.abc import Callable

from livegate.services.system import System

SWEEPS: list[Callable[[System], int]] = []
SLOW_SWEEPS: list[Callable[[System], int]] = []


class Delivery:
    def __init__(self, system: System) -> None:
        self._system = system

    def wake(self) -> None:
        pass

    def stop(self, timeout: float) -> None:
        pass
