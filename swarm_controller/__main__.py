from swarm_host import entry

entry.swarm_controller()
