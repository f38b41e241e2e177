"""An admission webhook and an aggregated API in one HTTPS server: `extension_server.py KEY_PAIR CLIENT_CA`."""

import base64
import json
import os
import ssl
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        patch = json.dumps([{"op": "add", "path": "/data", "value": {"admitted": "yes"}}])
        review["response"] = {
            "uid": review.pop("request")["uid"],
            "allowed": True,
            "patchType": "JSONPatch",
            "patch": base64.b64encode(patch.encode()).decode(),
        }
        self.answer(review)

    def do_GET(self):
        if self.path.endswith("/whoami"):
            (((_, proxy),),) = self.connection.getpeercert()["subject"]
            self.answer({"proxy": proxy, "user": self.headers["X-Remote-User"]})
        elif self.path.startswith("/apis/example.test/v1"):
            self.answer({"kind": "APIResourceList", "groupVersion": "example.test/v1", "resources": []})
        else:
            self.send_error(404)

    def answer(self, document):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())


tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain(sys.argv[1])
tls.load_verify_locations(sys.argv[2])
tls.verify_mode = ssl.CERT_OPTIONAL
server = ThreadingHTTPServer((os.environ["ANYKUBE_INSIDE_ADDRESS"], 0), Handler)
server.socket = tls.wrap_socket(server.socket, server_side=True)
print(*server.server_address, flush=True)
server.serve_forever()
