"""Every setting, read from `WMDP_*` environment variables."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_validator,
)
from pydantic_settings import BaseSettings, SettingsConfigDict

from wmdp_engine.trusted.cores import usable_cores
from wmdp_engine.trusted.errors import ProblemError

MB = 2**20

_SERVICE_LINK = re.compile(r"(tcp|udp|sctp)://.*")


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="WMDP_", env_ignore_empty=True, frozen=True)

    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 8000
    data_dir: Path = Path("wmdp-data")
    database_url: Annotated[str | None, Field(repr=False)] = None
    signing_key_file: Path | None = None
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    concurrency: NonNegativeInt = Field(default_factory=lambda: min(usable_cores(), 8))
    job_seconds: PositiveFloat = 3600
    job_memory_mb: PositiveInt = 8192
    drain_seconds: NonNegativeInt = 25
    worker_timeout_seconds: PositiveFloat = 10

    max_dataset_mb: Annotated[int, Field(gt=0, le=1024)] = 1024
    max_request_mb: PositiveInt = 256
    max_queued_jobs: PositiveInt = 100_000
    requests_per_second: PositiveFloat = 2000

    @field_validator("port", mode="before")
    @classmethod
    def _ignore_a_service_link(cls, port: object) -> object:
        """Kubernetes sets WMDP_PORT to the address of a Service named wmdp, in all its pods."""
        return cls.model_fields["port"].default if _SERVICE_LINK.fullmatch(str(port)) else port

    @property
    def signing_key_path(self) -> Path:
        return self.signing_key_file or self.data_dir / "signing-key.pem"


def load_settings(**options: Any) -> Settings:
    """The environment's settings, overridden by the options that are not None."""
    try:
        return Settings(**{name: value for name, value in options.items() if value is not None})
    except ValidationError as error:
        faults = [f"WMDP_{str(e['loc'][0]).upper()}: {e['msg']}" for e in error.errors()]
        raise ProblemError("; ".join(faults)) from None
