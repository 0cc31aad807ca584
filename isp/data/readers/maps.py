"""A user's own permittivity maps, as a scene family."""

from dataclasses import dataclass


@dataclass
class Maps:
    path: str
    variable: str | None = None
