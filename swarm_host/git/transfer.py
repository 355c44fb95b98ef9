"""Gets a project's history, and a task's work, from the broker into a repository."""

import tempfile
from functools import partial

from swarm_host.files import make_private_dir
from swarm_host.git import vetting
from swarm_host.git.repository import Repository
from swarm_wire import project_state, task_work
from swarm_wire.client import chunks
from swarm_wire.client.link import Link
from swarm_wire.project_state import Tip
from swarm_wire.task_log import Work


async def get_history(link: Link, project: str, tip: Tip, into: Repository) -> None:
    """Only the packs that it has not had before."""
    make_private_dir(had := into.path / "packs-had")
    names = {one.name for one in had.iterdir()}
    for pack in (one for one in tip.packs if one.name not in names):
        with tempfile.TemporaryFile(dir=into.path) as file:
            subject_of = partial(project_state.pack_subject, project, pack.name)
            await chunks.download(link, project_state.STREAM, subject_of, pack.chunks, file)
            await into.read_pack(file)
        (had / pack.name).touch()
    for name in names - {one.name for one in tip.packs}:
        (had / name).unlink(missing_ok=True)


async def get_work(link: Link, project: str, work: Work, into: Repository) -> None:
    """Raises `Unfit` or `ChunkMissing`."""
    with tempfile.TemporaryFile(dir=into.path) as file:
        subject_of = partial(task_work.subject, work.author, project, work.bundle)
        await chunks.download(link, task_work.STREAM, subject_of, work.chunks, file)
        await vetting.take_bundle(into, file)
    await vetting.vet(into, work.start, work.commit)
