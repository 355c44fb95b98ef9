from swarm_controller.cli import main

main()
