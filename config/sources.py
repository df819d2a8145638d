"""How the operator names the services that hold eval runs."""

from typing import Literal

from pydantic import AnyHttpUrl, BaseModel, ConfigDict, Field, SecretStr


class EvalSourceSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    kind: Literal["kindgi", "mlflow"]
    url: AnyHttpUrl
    token: SecretStr | None = None
    tenant: str | None = None
    """The id or slug of the tenant that may use the source; the first tenant if omitted."""
    timeout_seconds: float = Field(default=10, gt=0, le=60)
