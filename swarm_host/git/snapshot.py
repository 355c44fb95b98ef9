"""Commits what is in a clone, and writes a line of JSON and then that commit as a bundle.

It runs inside the sandbox, as a script. It has a git folder of its own, so whatever the worker has
done to the clone's hooks, config, index or branches makes no difference. It leaves out what the
lander would refuse, so that the rest of the work can still be kept.
"""

import json
import os
import shutil
import stat
import subprocess
import sys
import tempfile
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from swarm_host.git import rules
else:
    import rules

_MOST_NAMED = 20
# Git labels a conflict with the two commits, which no file would have by chance.
_MARKER = "^(<{7}|>{7}) [0-9a-f]{40}"


def main(job: dict[str, str]) -> None:
    with tempfile.TemporaryDirectory(prefix=rules.SCRATCH) as scratch:
        shutil.copytree(job["git_dir"], git_dir := f"{scratch}/git")
        for name in [name for name in os.environ if name.startswith("GIT_CONFIG")]:
            del os.environ[name]
        os.environ.update(GIT_DIR=git_dir, GIT_WORK_TREE=".", GIT_CONFIG_NOSYSTEM="1")
        os.environ.update(GIT_CONFIG_GLOBAL=os.devnull, XDG_CONFIG_HOME=scratch)
        if job.get("only_list"):
            sys.stdout.buffer.write(_git("ls-files", "-zo", "--exclude-standard", "--directory"))
        else:
            _commit(job["start"], job["known_tree"], find_markers=bool(job["find_markers"]))


def _commit(start: str, known_tree: str, *, find_markers: bool) -> None:
    unfit = _unfit(_paths(_git("ls-files", "-zom", "--exclude-standard")))
    wanted = [".", *(f":(exclude,literal){path}" for path in unfit)]
    listed = os.fsencode("\0".join(wanted))
    _git("add", "--all", "--pathspec-from-file=-", "--pathspec-file-nul", stdin=listed)
    tree = _line("write-tree")
    problems = [f"{path!a} {why}" for path, why in unfit.items()]
    if find_markers:
        marked = _paths(_git("diff-tree", "-r", "-z", "--name-only", f"-G{_MARKER}", start, tree))
        problems += [f"{path!a} still has the markers of a conflict" for path in marked]
    is_empty = tree == _line("rev-parse", f"{start}^{{tree}}")
    commit = None
    if not is_empty and tree != known_tree:
        who = ("-c", "user.name=worker", "-c", "user.email=worker@hive-swarm.invalid")
        commit = _line(*who, "commit-tree", tree, "-p", start, "-m", "Work on a task")
    said = {"tree": tree, "is_empty": is_empty, "commit": commit}
    print(json.dumps(said | {"problems": problems[:_MOST_NAMED]}), flush=True)
    if commit:
        with open(f"{os.environ['GIT_DIR']}/HEAD", "w") as head:  # noqa: PTH123
            head.write(f"{commit}\n")
        subprocess.run(["git", "bundle", "create", "--quiet", "-", f"{start}..HEAD"], check=True)


def _unfit(changed: list[str]) -> dict[str, str]:
    if len(changed) > rules.MAX_FILES:
        sys.exit(f"it changes more than {rules.MAX_FILES:,} files")
    found, total = {}, 0
    for path in changed:
        try:
            about = os.lstat(path)
        except OSError:
            continue  # It was deleted.
        if path.endswith("/"):
            found[path] = rules.NESTED
        elif stat.S_ISLNK(about.st_mode) and rules.leads_outside(path, os.readlink(path)):  # noqa: PTH115
            found[path] = rules.LEADS_OUTSIDE
        elif about.st_size > rules.MAX_FILE_BYTES:
            found[path] = rules.TOO_LARGE
        else:
            total += about.st_size
    if total > rules.MAX_BYTES:
        sys.exit(f"its files have more than {rules.MAX_BYTES // 2**20} MiB")
    return found


def _paths(listed: bytes) -> list[str]:
    return list(filter(None, os.fsdecode(listed).split("\0")))


def _line(*arguments: str) -> str:
    return _git(*arguments).decode().strip()


def _git(*arguments: str, stdin: bytes = b"") -> bytes:
    return subprocess.run(
        ["git", *arguments], input=stdin, stdout=subprocess.PIPE, check=True
    ).stdout


if __name__ == "__main__":
    try:
        main(json.loads(sys.argv[1]))
    except (subprocess.CalledProcessError, OSError) as error:
        sys.exit(1 if isinstance(error, subprocess.CalledProcessError) else str(error))
