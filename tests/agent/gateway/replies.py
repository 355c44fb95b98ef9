"""Bodies as a provider sends them."""

import json


def as_json(value, indent=None):
    return json.dumps(value, indent=indent).encode()


def events(*values):
    return b"".join(b"data: %s\n\n" % as_json(value) for value in values)
