"""The base class of every group of settings."""

from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    """An immutable model that rejects unknown keys. The scenario reference lists each field's `description`."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)
