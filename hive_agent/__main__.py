from hive_agent.cli import main

main()
