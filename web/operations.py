"""What operators and their platforms ask of a web process."""

from fastapi import APIRouter

router = APIRouter(tags=["operations"])


@router.get("/health", openapi_extra={"security": []})
async def health() -> dict[str, bool]:
    """The process is up. It says nothing of the database."""
    return {"ok": True}
