"""The broker's streams and buckets: reaching them, making them, reading and writing keys."""
