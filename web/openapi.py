"""The OpenAPI document: FastAPI's, with our authentication and our error envelope."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi

from livegate.wire.errors import ErrorEnvelope

_REF = "#/components/schemas/{model}"


def describe(app: FastAPI) -> dict[str, Any]:
    if app.openapi_schema is None:
        document = get_openapi(title="Livegate", version=version("livegate"), routes=app.routes)
        envelope = ErrorEnvelope.model_json_schema(ref_template=_REF)
        schemas = document["components"]["schemas"]
        schemas.update(envelope.pop("$defs"), ErrorEnvelope=envelope)
        del schemas["HTTPValidationError"], schemas["ValidationError"]
        error = {"application/json": {"schema": {"$ref": _REF.format(model="ErrorEnvelope")}}}
        for operation in (each for methods in document["paths"].values() for each in methods.values()):
            operation["responses"].pop("422", None)
            operation["responses"]["default"] = {"description": "A refusal or a fault.", "content": error}
        document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        app.openapi_schema = document | {"security": [{"token": []}]}
    return app.openapi_schema
