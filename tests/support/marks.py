import pytest


def only_on(database):
    """Runs a test that uses `db`, `world` or `api` on one database: "sqlite" or "postgres"."""
    return pytest.mark.parametrize("db", [database], indirect=True)
