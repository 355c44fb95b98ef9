"""Keeps a backup's tasks apart from new ones that took their ids after the broker lost them."""

from collections.abc import Callable, Container, Iterable, Iterator

from msgspec.structs import replace

from swarm_controller.members.backups.archive import Message
from swarm_wire import task_log
from swarm_wire.codec import encode
from swarm_wire.errors import Undecodable

_MAX_STEM_CHARS = 70


def apart_from(
    taken: Container[str], entries: Iterable[Message], is_there: Callable[[Message], bool]
) -> Iterator[Message]:
    """A second restore chooses the same ids."""
    renamed: dict[str, str] = {}
    for message in entries:
        task_id = message.subject_end or ""
        try:
            entry = task_log.decode_entry(message.data)
        except Undecodable:
            continue  # No reader has ever counted it.
        if isinstance(entry, task_log.Added):
            if not renamed.keys().isdisjoint([*entry.after, entry.parent]):
                after = tuple(renamed.get(one, one) for one in entry.after)
                parent = entry.parent and renamed.get(entry.parent, entry.parent)
                message = replace(message, data=encode(replace(entry, after=after, parent=parent)))
            if task_id in taken and not is_there(message):
                renamed.setdefault(task_id, f"{task_id[:_MAX_STEM_CHARS]}-r{entry.nonce[:4]}")
        if not isinstance(entry, task_log.Forgotten):  # It would be of the new tasks.
            yield replace(message, subject_end=renamed.get(task_id, task_id))
