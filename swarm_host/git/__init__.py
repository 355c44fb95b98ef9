"""Git, as the lander and the workers both use it: only in repositories that no agent can write."""
