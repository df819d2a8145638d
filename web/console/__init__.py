"""The console: pages rendered on the server, from the same services as the API."""

from fastapi import FastAPI


def install(app: FastAPI) -> None:
    """Adds the console's routes."""
