"""Slack."""

from livegate.web.calls import api_router

router = api_router("slack")

hooks = api_router("slack")
