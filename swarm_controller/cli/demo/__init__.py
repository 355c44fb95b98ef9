"""`demo`: a tour of the real commands, on a throwaway swarm whose model is scripted."""

from swarm_controller.cli.demo.tour import run_demo

__all__ = ["run_demo"]
