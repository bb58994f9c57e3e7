"""The part of Confluent's registry API that serialisers use. Confluent's own client checks that it fits."""

import json
import threading
import uuid
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._answer(lambda _, kind, name, *rest: self.server.find(kind, name, *rest))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self._answer(lambda _, subject, *rest: self.server.register(subject, body))

    def _answer(self, find):
        server, status = self.server, 200
        server.requests += 1
        if server.login and self.headers["Authorization"] != f"Basic {b64encode(server.login).decode()}":
            status, content = 401, {"error_code": 401, "message": "Unauthorized"}
        elif server.failure:
            status, content = server.failure, {"error_code": server.failure, "message": "Failed"}
        elif not (content := find(*map(unquote, urlsplit(self.path).path.strip("/").split("/")))):
            status, content = 404, {"error_code": 40403, "message": "Schema not found"}
        self.send_response(status)
        self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    def log_message(self, *_):
        pass


class SchemaRegistry(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.schemas, self.requests, self.failure, self.login = [], 0, None, None
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def register(self, subject, body):
        versions = [each for each in self.schemas if each["subject"] == subject]
        if known := [each for each in versions if each["schema"] == body["schema"]]:
            return known[0]
        if body.get("schemaType") == "AVRO":  # The real one leaves the default out.
            del body["schemaType"]
        names = {"id": len(self.schemas) + 1, "guid": str(uuid.uuid4()), "version": len(versions) + 1}
        self.schemas.append(body | names | {"subject": subject})
        return self.schemas[-1]

    def find(self, kind, name, version=None):
        wanted = {"subject": kind, "version": version} if name == "versions" else {kind[:-1]: name}
        found = (
            each for each in self.schemas if all(str(each.get(key)) == value for key, value in wanted.items())
        )
        return next(found, None)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
