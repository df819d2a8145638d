"""Brings a database to the current schema. `versions/NNNN_name.py` holds each step."""

from pathlib import Path

from sqlalchemy import inspect

from livegate.core.errors import LivegateError
from livegate.store.database import Database

_HERE = Path(__file__).parent


def revisions() -> list[str]:
    return sorted(path.name[:4] for path in (_HERE / "versions").glob("[0-9]*.py"))


def current(db: Database) -> str | None:
    with db.peek() as tx:
        if not inspect(tx.connection).has_table("alembic_version"):
            return None
        revision: str | None = tx.connection.exec_driver_sql(
            "SELECT version_num FROM alembic_version"
        ).scalar()
        return revision


def upgrade(db: Database, to: str | None = None) -> None:
    target, found = to or revisions()[-1], current(db)
    if found == target:
        return
    if found and found not in revisions():
        raise LivegateError("bad-setting", f"The database is at schema {found}, which a newer Livegate made.")
    # Alembic is slow to import, and most starts have nothing to migrate.
    from alembic import command
    from alembic.config import Config

    config = Config()
    config.set_main_option("script_location", str(_HERE).replace("%", "%%"))
    with db.migrating() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, target)


def require_current(db: Database) -> None:
    """A newer schema is accepted: the release step migrates while the old processes still run."""
    if (current(db) or "") < revisions()[-1]:
        raise LivegateError("bad-setting", "The database is not up to date. Run `livegate migrate` first.")
