"""Outgoing webhooks."""

from livegate.web.calls import api_router

router = api_router("webhooks")
