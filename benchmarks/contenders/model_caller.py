"""A `command` that calls the model as its mail says, and answers how long each first byte took."""

import json
import os
import sys
import time
from http.client import HTTPConnection
from urllib.parse import urlsplit


def main() -> None:
    order, took = json.load(sys.stdin), []
    url = urlsplit(order.get("url") or os.environ["ANTHROPIC_BASE_URL"])
    messages = [{"role": "user", "content": "x" * order["bytes"]}]
    body = json.dumps({"model": "claude-sonnet-5-6", "stream": True, "messages": messages}).encode()
    connection = HTTPConnection(url.netloc)
    for _ in range(order["times"]):
        started = time.perf_counter()
        connection.request("POST", f"{url.path}/v1/messages", body)
        response = connection.getresponse()
        took.append((time.perf_counter() - started) * 1000)
        if b"message_stop" not in response.read():
            sys.exit(f"the call failed with {response.status}")
        time.sleep(0.01)
    print(json.dumps(took))


if __name__ == "__main__":
    main()
