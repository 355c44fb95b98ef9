"""The offline model: a scripted endpoint on loopback, with Anthropic's, OpenAI's and Google's APIs.

Each harness runs against it with no key and no network. Every text that it returns begins with
`[scripted]`, so that its words are never taken for a model's.
"""

from swarm_offline.endpoint import OfflineModel
from swarm_offline.script import MARK, ApiError, Reply, Request, Response, Script, ToolCall, echo

__all__ = [
    "MARK",
    "ApiError",
    "OfflineModel",
    "Reply",
    "Request",
    "Response",
    "Script",
    "ToolCall",
    "echo",
]
