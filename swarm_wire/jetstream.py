"""How JetStream spells its own subjects, and the headers that the controller adds to a message."""

FIRST_STORED = "Hive-First-Stored"
SUPERSEDED = "Hive-Superseded"
LINEAGE = "Hive-Lineage"


def bucket_stream(bucket: str) -> str:
    return f"KV_{bucket}"


def key_subject(bucket: str, key: str) -> str:
    return f"$KV.{bucket}.{key}"


def direct_get_subject(stream: str, subject: str) -> str:
    """Asks for the last message on `subject`. That is part of the request, so a grant names it."""
    return f"$JS.API.DIRECT.GET.{stream}.{subject}"
