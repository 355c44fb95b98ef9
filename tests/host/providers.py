"""A harness that declares whichever providers a test asks for."""

from swarm_host.config.harness_kind import ON_A_HIVE, Credentials, HarnessKind
from swarm_host.config.schema import RunConfig


def config_for(*providers, **table):
    declared = HarnessKind()
    declared.keys = ON_A_HIVE
    declared.credentials = Credentials(passed_on=(), providers=providers)

    class Config(RunConfig, frozen=True):
        @property
        def kind(self):
            return declared

        def __post_init__(self):
            """Its harness is not in the registry."""

    return Config(**table)
