"""The event feed."""

from livegate.web.calls import api_router

router = api_router("events")
