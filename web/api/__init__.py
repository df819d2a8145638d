"""The routes under /v1, one module per resource. Each calls one service."""
