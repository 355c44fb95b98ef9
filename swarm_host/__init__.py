"""What the controller and the agent both need of the machine: files, processes and the terminal.

Nothing here is public.
"""
