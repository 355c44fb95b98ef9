"""What the body of every request must be."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, model_validator

from swarm_controller.store.selection import MAX_TERMS

MAX_KEYS = 32
# pydantic would otherwise build an error for each wrong entry, hundreds of times its size.
Words = Annotated[list[str], Field(fail_fast=True)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    @model_validator(mode="before")
    @classmethod
    def _is_small(cls, body: object) -> object:
        if isinstance(body, dict):
            if len(body) > MAX_KEYS:
                raise ValueError(f"it has more than {MAX_KEYS} keys")
            for key, value in body.items():
                if isinstance(value, list) and len(value) > MAX_TERMS:
                    raise ValueError(f"{key[:80]} has more than {MAX_TERMS:,} entries")
        return body


class Selection(Body):
    agents: Annotated[str | Words, Field(description="Names, `@tag` or `@all`")]
