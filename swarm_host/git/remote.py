"""Reaches a repository that is the user's, as the user would."""

import os
import re

from swarm_host.config.projects import is_url
from swarm_host.git.program import GitFailed
from swarm_host.git.repository import Repository
from swarm_wire.errors import SwarmError

_PUSH_SECONDS = 600
_OF_ANOTHER_REPOSITORY = re.compile(
    r"GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|NAMESPACE|.*OBJECT.*)"
)
# With `updateInstead` in its config, a push would write the user's working tree.
_RECEIVER = "git -c receive.denyCurrentBranch=refuse -c receive.autogc=false receive-pack"


class PushRefused(SwarmError):
    pass


class BranchMoved(PushRefused):
    pass


def as_the_user() -> dict[str, str]:
    theirs = {k: v for k, v in os.environ.items() if not _OF_ANOTHER_REPOSITORY.fullmatch(k)}
    return theirs | {"GIT_TERMINAL_PROMPT": "0"}


def without_logins(text: str) -> str:
    return re.sub(r"://[^/\s]*@", "://", text)


async def push(repository: Repository, location: str, commit: str, branch: str) -> None:
    """Never by force, and never to a branch that is checked out."""
    is_local = not is_url(location) or location.startswith("file://")
    how = ["--no-signed", "--no-follow-tags", *[f"--receive-pack={_RECEIVER}"] * is_local]
    try:
        await repository.run(
            *("-c", "advice.pushUpdateRejected=false", "push", "--quiet", *how),
            *("--", location, f"{commit}:refs/heads/{branch}"),
            variables=as_the_user(),
            seconds=_PUSH_SECONDS,
        )
    except GitFailed as error:
        said = without_logins(error.problem)
        if "(branch is currently checked out)" in said:
            mend = "check out another branch there"
            raise PushRefused(f"the branch {branch} is checked out", mend) from None
        if re.search(r"\[rejected\].*\((non-fast-forward|fetch first)\)", said):
            raise BranchMoved(f"the branch {branch} has other commits") from None
        raise PushRefused(f"the push to {branch} was refused: {said}", "mend that cause") from None
