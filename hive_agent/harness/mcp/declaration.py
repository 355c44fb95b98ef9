"""What the rest of the product needs to know of an agent that is an MCP client."""

from swarm_host.config.harness_kind import HarnessKind, Promise


class McpClient(HarnessKind):
    name = "mcp"
    title = "an MCP client"
    keys = ("prompt",)
    selectable = False
    chooses_model = False
    calls_a_model = False
    has_a_known_cost = False
    # Nothing can stop the client, and giving its mail back would have it work twice.
    pausable = False
    lacks = {
        **dict.fromkeys(Promise, "The client runs its own model, tools and conversation."),
        Promise.TOOLS: "Only those for mail, peers and tasks.",
    }
    if_already_running = (
        "give each MCP client an agent of its own, enrolled with `add-agent NAME --external`"
    )


KIND = McpClient()
