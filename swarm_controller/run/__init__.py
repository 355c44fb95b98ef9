"""The commands that stay running: `up`, `serve` and `broker`."""
