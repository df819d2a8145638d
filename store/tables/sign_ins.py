"""Who is signed in to the console, and the one-time links that have yet to be used."""

from sqlalchemy import Table

from livegate.store.columns import Key, UtcTime, metadata, required

sign_ins = Table(
    "sign_ins",
    metadata,
    # Keyed with the secret key, so neither reading nor writing this table gives a way in.
    required("digest", Key, primary_key=True),
    required("token_id", Key, "tokens.id"),
    required("expires_at", UtcTime, index=True),
)
