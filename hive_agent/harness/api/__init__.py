"""The `api` harness: our own tool loop on a Messages API endpoint."""
