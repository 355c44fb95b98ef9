"""Every program that an agent starts runs in here. Its only way out is the gateway."""
