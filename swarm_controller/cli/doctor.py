"""Finding out what is wrong."""

import typer

from swarm_controller.cli.app import Common, command
from swarm_host.terminal import say


@command()
async def doctor(common: Common) -> None:
    """Check the swarm, and say how to mend what is wrong. It exits 1 on any failure."""
    from swarm_controller.doctor import examine
    from swarm_controller.doctor.finding import Level

    findings = []
    async for finding in examine(common.access()):
        findings.append(finding)
        if not common.as_json:
            say(f"{finding.level:8} {finding.check:10} {finding.text}")
            if finding.mend:
                say(f"{'':8} {'':10} mend: {finding.mend}")
    common.show(findings)
    if any(finding.level is Level.FAILURE for finding in findings):
        raise typer.Exit(1)
