"""Backups hold the messages themselves and not the server's files, so one can be restored to any
version of the server, and from one server to a cluster or back."""
