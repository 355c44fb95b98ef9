from swarm_host import entry

entry.hive_agent()
