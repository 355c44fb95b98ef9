"""Commits what is in a clone, and writes a line of JSON and then that commit as a bundle.

It runs inside the sandbox, as a script. It has a git folder of its own, so whatever the worker has
done to the clone's hooks, config, index or branches makes no difference. It leaves out what the
lander would refuse, so that the rest of the work can still be kept.

With no `start` it only writes what differs from git, as the `baseline` for later runs.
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


def main(git_dir: str, start: str = "", known_tree: str = "", *, goes_on: bool = False) -> None:
    """It `goes_on` if the clone was made of earlier work."""
    with tempfile.TemporaryDirectory(prefix=rules.SCRATCH) as scratch:
        shutil.copytree(git_dir, own := f"{scratch}/git")
        for name in [name for name in os.environ if name.startswith("GIT_CONFIG")]:
            del os.environ[name]
        os.environ.update(GIT_DIR=own, GIT_WORK_TREE=".", GIT_CONFIG_NOSYSTEM="1")
        os.environ.update(GIT_CONFIG_GLOBAL=os.devnull, XDG_CONFIG_HOME=scratch)
        found = {path: _look_at(path) for path in _paths("ls-files", "-zom", "--exclude-standard")}
        if not start:
            print(json.dumps({path: _version(about) for path, about in found.items()}))
            return
        with open(f"{own}/{rules.BASELINE}") as file:  # noqa: PTH123
            baseline = json.load(file)
        changed = {path: one for path, one in found.items() if baseline.get(path) != _version(one)}
        _commit(changed, start, known_tree, goes_on=goes_on)


def _commit(
    changed: dict[str, os.stat_result | None], start: str, known_tree: str, *, goes_on: bool
) -> None:
    unfit = _unfit({path: about for path, about in changed.items() if about})
    _update_index(["--force-remove"], [path for path, about in changed.items() if not about])
    kept = [path for path, about in changed.items() if about and path not in unfit]
    _update_index(["--add", "--replace"], kept)
    problems = [f"{path!a} {why}" for path, why in unfit.items()]
    if goes_on:
        against = ("diff-index", "--cached", "-z", "--name-only")
        ignored = set(_paths("ls-files", "-zci", "--exclude-standard"))
        added = _paths(*against, "--diff-filter=A", start)
        _update_index(["--force-remove"], [path for path in added if path in ignored])
        marked = _paths(*against, f"-G{_MARKER}", start)
        problems += [f"{path!a} still has the markers of a conflict" for path in marked]
    tree, commit = _line("write-tree"), None
    is_empty = tree == _line("rev-parse", f"{start}^{{tree}}")
    if not is_empty and tree != known_tree:
        who = ("-c", "user.name=worker", "-c", "user.email=worker@hive-swarm.invalid")
        commit = _line(*who, "commit-tree", tree, "-p", start, "-m", "Work on a task")
    said = {"tree": tree, "is_empty": is_empty, "commit": commit}
    print(json.dumps(said | {"problems": problems[:_MOST_NAMED]}), flush=True)
    if commit:
        with open(f"{os.environ['GIT_DIR']}/HEAD", "w") as head:  # noqa: PTH123
            head.write(f"{commit}\n")
        subprocess.run(["git", "bundle", "create", "--quiet", "-", f"{start}..HEAD"], check=True)


def _look_at(path: str) -> os.stat_result | None:
    """None if git could hold nothing there. A nested repository's path ends with a slash."""
    folder = os.path.abspath(os.path.dirname(path))  # noqa: PTH100, PTH120
    try:
        about = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    is_a_file = stat.S_ISREG(about.st_mode) or stat.S_ISLNK(about.st_mode)
    is_there = (is_a_file or path.endswith("/")) and os.path.realpath(folder) == folder
    return about if is_there else None


def _version(about: os.stat_result | None) -> list[int]:
    return [about.st_ino, about.st_size, about.st_mtime_ns, about.st_mode] if about else []


def _unfit(files: dict[str, os.stat_result]) -> dict[str, str]:
    if len(files) > rules.MAX_FILES:
        sys.exit(f"it changes more than {rules.MAX_FILES:,} files")
    found, total = {}, 0
    for path, about in files.items():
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


def _update_index(how: list[str], paths: list[str]) -> None:
    if paths:
        _git("update-index", *how, "-z", "--stdin", stdin=os.fsencode("\0".join([*paths, ""])))


def _paths(*arguments: str) -> list[str]:
    return list(filter(None, os.fsdecode(_git(*arguments)).split("\0")))


def _line(*arguments: str) -> str:
    return _git(*arguments).decode().strip()


def _git(*arguments: str, stdin: bytes = b"") -> bytes:
    command = ["git", *arguments]
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, check=True).stdout


if __name__ == "__main__":
    try:
        main(**json.loads(sys.argv[1]))
    except subprocess.CalledProcessError:
        sys.exit(1)  # Git has said why.
    except OSError as error:
        sys.exit(str(error))
