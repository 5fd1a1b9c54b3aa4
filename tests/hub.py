"""As much of the Hugging Face hub, on loopback, as its own client needs to upload a folder and to download it."""

import base64
import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

NAME, COMMIT = "someone/agent", "c0ffee00" * 5


class Hub(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        url = f"http://{self.headers['Host']}/{NAME}"
        if "/preupload/" in self.path:
            files = [each | {"uploadMode": "regular", "shouldIgnore": False} for each in json.loads(body)["files"]]
            return self.reply({"files": files})
        if "/commit/" in self.path:
            files = [line["value"] for line in map(json.loads, body.splitlines()) if line["key"] == "file"]
            self.server.files |= {file["path"]: base64.b64decode(file["content"]) for file in files}
        return self.reply({"url": url, "commitUrl": f"{url}/commit/{COMMIT}", "commitOid": COMMIT})

    def do_GET(self):
        path, files = self.path.partition("?")[0], self.server.files
        if path.startswith(f"/api/models/{NAME}/tree/"):
            return self.reply(
                [{"type": "file", "path": name, "size": len(files[name]), "oid": oid(files[name])} for name in files]
            )
        if path.startswith(f"/api/models/{NAME}"):
            return self.reply({"id": NAME, "sha": COMMIT, "siblings": [{"rfilename": name} for name in files]})
        name = path.removeprefix(f"/{NAME}/resolve/").partition("/")[2]
        if path.startswith(f"/{NAME}/") and name in files:
            return self.reply(files[name], **{"X-Repo-Commit": COMMIT, "ETag": f'"{oid(files[name])}"'})
        return self.reply({}, 404, **{"X-Error-Code": "RepoNotFound"})

    do_HEAD = do_GET

    def reply(self, content, status=200, **headers):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


def oid(content):
    return hashlib.sha1(content).hexdigest()


@contextmanager
def local_hub(home):
    """Yield the variables that send the hub's client here, with a cache and a token of its own."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files = {}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield {
                "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
                "HF_HOME": str(home),
                "HF_HUB_CACHE": str(home / "hub"),
                "HF_TOKEN": "hf_test",
                "HF_HUB_OFFLINE": "0",
                "HF_HUB_DISABLE_XET": "1",
                "HF_HUB_DISABLE_UPDATE_CHECK": "1",
            }
        finally:
            server.shutdown()
