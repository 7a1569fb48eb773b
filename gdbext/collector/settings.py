"""What `serve` is told and every worker must agree on. Workers read it from the database."""

from __future__ import annotations

import json
from typing import NamedTuple

from gdbext.errors import Error
from gdbext.noise import NO_NOISE, Noise, Patterns

FORMAT = 1
MIB, GIB = 1 << 20, 1 << 30
EVERYONE = ""
DEFAULT_PROJECT = "default"


class Settings(NamedTuple):
    url: str = ""
    keep: int = 5
    max_upload: int = 512 * MIB
    max_unpacked: int = 16 * GIB
    max_stored: int = 20 * GIB
    rate: int = 6000  # uploads a minute, for each token and address
    timeout_s: int = 120
    max_memory: int = 4 * GIB
    noise: Noise = NO_NOISE
    # (owner or EVERYONE, destination)
    webhooks: tuple[tuple[str, str], ...] = ()
    addresses: tuple[tuple[str, str], ...] = ()
    smtp: str = ""
    mail_from: str = ""

    def encode(self) -> str:
        return json.dumps({"format": FORMAT, **self._asdict()})

    @classmethod
    def decode(cls, text: str) -> Settings:
        fields = json.loads(text)
        if fields.pop("format") != FORMAT:
            raise Error("the server runs a later gdbext; upgrade this one")
        fields["noise"] = Noise(*(Patterns(*map(tuple, each)) for each in fields["noise"]))
        for routes in ("webhooks", "addresses"):
            fields[routes] = tuple(map(tuple, fields[routes]))
        return cls(**fields)
