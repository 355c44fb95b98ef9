"""Whose token a request has, and which agents that may reach."""

import hmac
import logging
from collections.abc import Callable
from dataclasses import dataclass

from starlette.exceptions import HTTPException

from swarm_controller import Controller
from swarm_controller.dashboard.site import Site, TokenRole
from swarm_controller.members import tokens
from swarm_controller.members.tokens import Scope, Token
from swarm_controller.store import selection
from swarm_controller.store.selection import EVERYONE, Agents
from swarm_wire.errors import SwarmError
from swarm_wire.swarm_directory import Member

_log = logging.getLogger(__name__)

# No named token has an underscore.
_BUILT_IN = {
    TokenRole.OPERATOR: Token("_operator", Scope.OPERATOR),
    TokenRole.VIEWER: Token("_viewer", Scope.VIEW),
}


@dataclass(frozen=True)
class Caller:
    token: Token
    is_still_valid: Callable[[], bool]

    @property
    def sees_texts(self) -> bool:
        return self.token.scope is not Scope.VIEW

    def may_reach(self, agent: str, member: Member) -> bool:
        own = self.token.agents
        return own is None or not {EVERYONE, agent, *(f"@{t}" for t in member.tags)}.isdisjoint(own)

    async def narrow(self, swarm: Controller, agents: Agents | None) -> Agents | None:
        """`agents`, if it may reach them. For a token with a list, `@all` is that list."""
        if self.token.agents is None:
            return agents
        members = (await swarm.directory()).agents
        own = {name: one for name, one in members.items() if self.may_reach(name, one)}
        chosen: list[str] = []
        for term in selection.parse(EVERYONE if agents is None else agents):
            named = [
                name
                for name, member in own.items()
                if term in (EVERYONE, name, *(f"@{tag}" for tag in member.tags))
            ]
            if not named:  # Whether there is such an agent is not for it to know.
                raise HTTPException(403, f"this token cannot reach {term}")
            chosen += named
        return chosen


class Callers:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._version: object = None
        self._named: dict[str, Token] = {}

    def with_secret(self, secret: str) -> Caller | None:
        given = secret.encode(errors="replace")
        for role, own in self._site.tokens.items():
            if hmac.compare_digest(given, own.encode()):
                return Caller(_BUILT_IN[role], lambda: True)
        key = tokens.digest(secret)
        token = self._current().get(key)
        return Caller(token, lambda: key in self._current()) if token else None

    def _current(self) -> dict[str, Token]:
        try:
            stat = tokens.file_of(self._site.swarm).stat()
        except OSError:
            return {}
        if (version := (stat.st_ino, stat.st_mtime_ns, stat.st_size)) != self._version:
            self._version, self._named = version, {}
            try:
                self._named = tokens.load(self._site.swarm)
            except (OSError, SwarmError) as error:
                _log.warning("no named token is taken: %s", error)
        return self._named
