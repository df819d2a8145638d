"""What a resolver loads."""

from livegate.web.calls import api_router

router = api_router("snapshots")
