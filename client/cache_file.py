"""The file from which a resolver starts while the server is away."""

import hmac
import logging
import os
import tempfile
from pathlib import Path
from typing import NamedTuple

from pydantic_core import from_json, to_json

from livegate.wire.snapshots import Snapshot

log = logging.getLogger("livegate.resolver")


class Saved(NamedTuple):
    snapshot: Snapshot
    confirmed_at: float


class CacheFile:
    """Two lines: a signature, then JSON. The URL and the token sign it, so no other pair can use it."""

    def __init__(self, path: str | os.PathLike[str], url: str, token: str) -> None:
        self.path = Path(path).expanduser().absolute()
        self._key = f"livegate resolver cache 1\n{url}\n{token}".encode()

    def read(self) -> Saved | None:
        try:
            signature, _, content = self.path.read_bytes().partition(b"\n")
            if not hmac.compare_digest(signature, self._sign(content)):
                raise ValueError("it is damaged, or was written for another URL or token")
            confirmed_at, snapshot = from_json(content)
            return Saved(Snapshot.model_validate(snapshot), confirmed_at)
        except FileNotFoundError:
            return None
        except (OSError, ValueError) as error:
            log.warning("Ignoring the cache file %s: %s", self.path, error)
            return None

    def write(self, saved: Saved) -> None:
        content = b"[%b,%b]" % (to_json(saved.confirmed_at), saved.snapshot.encode())
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Only its owner can read a file from `mkstemp`, and each process that shares the path gets its own.
        handle, name = tempfile.mkstemp(dir=self.path.parent, prefix=f".{self.path.name}.")
        try:
            with os.fdopen(handle, "wb") as file:
                file.writelines([self._sign(content), b"\n", content])
                file.flush()
                os.fsync(handle)
            Path(name).replace(self.path)
        finally:
            Path(name).unlink(missing_ok=True)

    def remove(self) -> None:
        """Spares another token's file, so that a mistyped token cannot cost a working one its start."""
        if self.read():
            self.path.unlink(missing_ok=True)

    def _sign(self, content: bytes) -> bytes:
        return hmac.new(self._key, content, "sha256").hexdigest().encode()
