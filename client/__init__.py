"""The HTTP client and the in-memory resolver. Each loads only when it is first named."""

import importlib
from typing import TYPE_CHECKING, Any

from livegate.core.errors import LivegateError

if TYPE_CHECKING:
    from livegate.client.client import Client
    from livegate.client.resolver import Resolved, Resolver
    from livegate.client.transport import ApiError, path

__all__ = ["ApiError", "Client", "LivegateError", "Resolved", "Resolver", "path"]

_MODULES = {
    "ApiError": "transport",
    "Client": "client",
    "Resolved": "resolver",
    "Resolver": "resolver",
    "path": "transport",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
