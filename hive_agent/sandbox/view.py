"""The machine as a sandboxed program finds it, and so which of its failures are the sandbox's."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hive_agent.sandbox.bubblewrap import TMP
from hive_agent.sandbox.links import follow, within
from hive_agent.sandbox.policy import Access, Policy

_MAX_OUTPUT_CHARS = 8000
_MAX_PATHS = 8
_CANNOT_WRITE = re.compile(
    r"Read-only file system|Permission denied|resource busy|EROFS|EACCES|could not write config"
)
_CANNOT_FIND = re.compile(r"No such file|not found|can't open|ENOENT|not a git repository:")
_PATH = re.compile(r"""'([^']+)'|"([^"]+)"|(?<![\w:/])((?:/|\.git/)[^\s:'",)]+)""")
_NO_NETWORK = re.compile(
    r"Network is unreachable|Temporary failure in name resolution|Could not resolve host"
    r"|EAI_AGAIN|ENETUNREACH"
)
_LOCAL_PORT = re.compile(r'(?:localhost|127\.0\.0\.1)[")]*,?(?::| port )(\d{1,5})')
_REFUSED = re.compile(r"refused|connect", re.IGNORECASE)
_ITS_OWN = (Path("/proc"), Path("/dev"))


@dataclass(frozen=True)
class View:
    policy: Policy | None
    """None if it runs as the user."""
    has_own_tmp: bool

    def why_not(self, path: Path, *, to_write: bool) -> str | None:
        access = self._access(real := follow(path).real)
        if access is Access.WRITE or (access is Access.READ and not to_write):
            return None
        if access is Access.HIDDEN:
            key = "add_dirs" if to_write else "read_dirs"
            return f"The sandbox hides {path}. The operator can name more folders in `{key}`."
        if self.policy and any(within(real, one) for one in self.policy.nested()):
            return (
                f"The sandbox keeps {path} read-only, since it would run outside. "
                "Only the operator can change it, so commit no change of it."
            )
        return f"The sandbox keeps {path} read-only. The operator can name more in `add_dirs`."

    def explain(self, output: str, workdir: Path) -> Iterator[str]:
        if self.policy is None:
            return
        for line in output[-_MAX_OUTPUT_CHARS:].splitlines():
            yield from filter(None, self._about_paths(line, workdir))
            port = _REFUSED.search(line) and _LOCAL_PORT.search(line)
            if port and _listens_outside(int(port[1])):
                yield (
                    "The sandbox has a loopback of its own. For the machine's server, the operator "
                    f"can add localhost:{port[1]} to `allow_hosts`."
                )
        if _NO_NETWORK.search(output[-_MAX_OUTPUT_CHARS:]):
            yield (
                "The sandbox has no network but the proxy in HTTPS_PROXY, which reaches "
                "`allow_hosts`. A program that does not use that proxy reaches nothing."
            )
        if "not a git repository" in output[-_MAX_OUTPUT_CHARS:]:
            above = (one for one in workdir.parents if os.path.lexists(one / ".git"))
            if (top := next(above, None)) and (why := self.why_not(top, to_write=True)):
                yield why

    def _about_paths(self, line: str, workdir: Path) -> Iterator[str | None]:
        to_write = bool(_CANNOT_WRITE.search(line))
        if to_write or _CANNOT_FIND.search(line):
            for words in _PATH.findall(line.replace("\0", ""))[:_MAX_PATHS]:
                path = workdir / "".join(words)
                is_real = os.path.lexists(path) or (to_write and os.path.lexists(path.parent))
                if is_real and not any(within(path, one) for one in _ITS_OWN):
                    yield self.why_not(path, to_write=to_write)

    def _access(self, real: Path) -> Access:
        if self.policy is None:
            return Access.WRITE
        if self.has_own_tmp and within(real, TMP):
            top = Path(*real.parts[:3])
            if real == TMP or not any(within(one, top) for one in self.policy.entries):
                return Access.WRITE
        return self.policy.access(real)


def _listens_outside(port: int) -> bool:
    listening = re.compile(rf"^ *\d+: \w+:{port:04X} \w+:0000 0A ", re.MULTILINE)
    for table in ("tcp", "tcp6"):
        with suppress(OSError):
            if listening.search(Path("/proc/net", table).read_text()):
                return True
    return False
