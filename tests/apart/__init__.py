"""The sandbox and the gateway, against decoys, in a network that has nothing else."""
