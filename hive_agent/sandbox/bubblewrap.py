"""A policy as the command line of bubblewrap."""

from pathlib import Path

from hive_agent.sandbox.links import within
from hive_agent.sandbox.policy import Access, Policy
from swarm_host.confinement import NAMESPACES

TMP = Path("/tmp")
_VAR_TMP = Path("/var/tmp")


def arguments(policy: Policy, own_tmp: Path, scratch: Path) -> list[str]:
    """It makes the files that it mounts in `scratch`."""
    (empty_file := scratch / "empty").touch()
    (ignore_all := scratch / "ignore").write_text("*\n")
    entries = _with_parents_pinned(policy)
    words, masks = [*NAMESPACES], ["/", "/dev"]
    links = {at: to for at, to in policy.links.items() if policy.access(at) is Access.HIDDEN}
    if policy.access(TMP) is Access.HIDDEN:
        # Mount points must not be made where the agent could put a link in their place.
        for name in {one.parts[2] for one in (*entries, *links) if within(one.parent, TMP)}:
            if (own_tmp / name).is_symlink():
                (own_tmp / name).unlink()
            if TMP / name not in links:
                entries.setdefault(TMP / name, Access.HIDDEN)
    # On disk, so that a file there takes none of the memory that is bounded.
    temporary = {at: ["--bind", str(own_tmp)] for at in (str(TMP), "/dev/shm")}
    ours = {"/proc": ["--proc"], "/dev": ["--dev"], **temporary}
    if not any(within(one, _VAR_TMP) or within(_VAR_TMP, one) for one in (*entries, *links)):
        ours[str(_VAR_TMP)] = ["--bind", str(own_tmp)]
    mounts = {Path(at): [*how, at] for at, how in ours.items()}
    mounts |= {at: ["--symlink", to, str(at)] for at, to in links.items()}
    for path, access in entries.items():
        if access is not Access.HIDDEN:
            mounts[path] = ["--bind" if access is Access.WRITE else "--ro-bind", *[str(path)] * 2]
        elif path.is_dir():
            mounts[path] = ["--tmpfs", str(path)]
            masks.append(str(path))
            if policy.access(path.parent) is Access.WRITE:  # The agent's home may show in there.
                mounts[path] += ["--ro-bind", str(ignore_all), str(path / ".gitignore")]
        elif path.exists():
            mounts[path] = ["--ro-bind", str(empty_file), str(path)]
    words += (word for path in sorted(mounts, key=str) for word in mounts[path])
    # Or a file that was written there would seem to be kept.
    return [*words, *(word for path in masks for word in ("--remount-ro", path))]


def _with_parents_pinned(policy: Policy) -> dict[Path, Access]:
    """A mount point cannot be renamed. Otherwise what it holds would be elsewhere next time."""
    entries = dict(policy.entries)
    for path in policy.entries:
        above = policy.entry_above(path.parent)
        if above and policy.entries[above] is Access.WRITE:
            entries |= {one: Access.WRITE for one in path.parents if within(one, above)}
    return entries
