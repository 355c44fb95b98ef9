"""The HTTP API and the web page, on the same library as the commands.

A request passes `server` (the connection), `gate` (who may ask), and then `readings`, `actions`,
`sending`, `task_readings`, `task_actions`, `stream` or `metrics`. The page in `static/` is plain
modules, served as they are.
"""
