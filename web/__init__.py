"""The HTTP API, incoming webhooks and the console."""
