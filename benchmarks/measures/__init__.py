"""Each module's `measure` takes a `Plan` and returns its figures."""
