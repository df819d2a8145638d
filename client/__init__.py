"""The HTTP client and the in-memory resolver."""
