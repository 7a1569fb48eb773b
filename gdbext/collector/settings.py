"""What `serve` is told and every worker must agree on. Workers read it from the database."""

from __future__ import annotations

import json
from typing import Any, NamedTuple, Tuple

from gdbext.errors import Error
from gdbext.noise import NO_NOISE, Noise, Patterns

FORMAT = 1
MIB, GIB = 1 << 20, 1 << 30
EVERYONE = ""
DEFAULT_PROJECT, ANY_PROJECT = "default", "*"
PROJECT_NAME = r"[a-z0-9][a-z0-9_.-]{0,63}"

Routes = Tuple[Tuple[str, str], ...]  # (owner or EVERYONE, destination)


class Project(NamedTuple):
    """What a project has in place of the default project's settings."""

    name: str
    noise: Noise = NO_NOISE
    webhooks: Routes = ()
    addresses: Routes = ()


def decode_noise(saved: Any) -> Noise:
    return Noise(*(Patterns(*map(tuple, each)) for each in saved))


def _decode_project(name: str, noise: Any, webhooks: Any, addresses: Any) -> Project:
    routes: Any = (tuple(map(tuple, each)) for each in (webhooks, addresses))
    return Project(name, decode_noise(noise), *routes)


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
    webhooks: Routes = ()
    addresses: Routes = ()
    smtp: str = ""
    mail_from: str = ""
    projects: tuple[Project, ...] = ()

    def of_project(self, name: str) -> Settings:
        """A project without destinations of its own has those of ANY_PROJECT."""
        by_name = {each.name: each for each in self.projects}
        by_name[DEFAULT_PROJECT] = Project(name, self.noise, self.webhooks, self.addresses)
        own, shared = (by_name.get(key, Project(key)) for key in (name, ANY_PROJECT))
        return self._replace(
            noise=own.noise,
            webhooks=own.webhooks or shared.webhooks,
            addresses=own.addresses or shared.addresses,
        )

    def encode(self) -> str:
        return json.dumps({"format": FORMAT, **self._asdict()})

    @classmethod
    def decode(cls, text: str) -> Settings:
        fields = json.loads(text)
        if fields.pop("format") != FORMAT:
            raise Error("the server runs a newer gdbext; upgrade gdbext here")
        fields["noise"] = decode_noise(fields["noise"])
        fields["projects"] = tuple(_decode_project(*each) for each in fields.get("projects", ()))
        for routes in ("webhooks", "addresses"):
            fields[routes] = tuple(map(tuple, fields[routes]))
        return cls(**fields)
