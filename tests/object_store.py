"""An S3 server on loopback, which can hold a job at one of its writes."""

import threading
import urllib.request
from contextlib import contextmanager

from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server


class ObjectStore:
    def __init__(self, bucket):
        self._bucket, self._moto, self._held = bucket, DomainDispatcherApplication(create_backend_app), None
        self._server = make_server("127.0.0.1", 0, self._answer, threaded=True)
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self._server.port}",
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        bucket = f"{self.environment['AWS_ENDPOINT_URL']}/{self._bucket}"
        urllib.request.urlopen(urllib.request.Request(bucket, method="PUT")).close()
        return self

    def __exit__(self, *_):
        self._server.shutdown()

    @contextmanager
    def holding(self, key):
        """Writes whose key contains `key` wait until the block ends, then fail. The event is set by the first."""
        reached, released = threading.Event(), threading.Event()
        self._held = key, reached, released
        try:
            yield reached
        finally:
            self._held = None
            released.set()

    def _answer(self, request, start_response):
        if held := self._held:
            key, reached, released = held
            if request["REQUEST_METHOD"] in ("PUT", "POST") and key in request["PATH_INFO"]:
                reached.set()
                released.wait()
                start_response("503 Service Unavailable", [])
                return []
        return self._moto(request, start_response)
