"""A stand-in for Glance that lists one empty image.

Nova boots nothing without an image, though its fake hypervisor reads none.
The service under test never calls Glance.
"""

import http.server
import json

from channelsvc.tests.cloud.lab import layout

IMAGE = {
    "id": "1ac0ffee-0000-4000-8000-000000000001",
    "name": "empty",
    "status": "active",
    "visibility": "public",
    "container_format": "bare",
    "disk_format": "raw",
    "size": 1,
    "min_disk": 0,
    "min_ram": 0,
}
VERSION = {
    "id": "v2.0",
    "status": "CURRENT",
    "links": [{"rel": "self", "href": "http://controller:9292/v2/"}],
}
DOCUMENTS = {
    "/": {"versions": [VERSION]},
    "/v2/images": {"images": [IMAGE]},
    f"/v2/images/{IMAGE['id']}": IMAGE,
    "/v2/schemas/image": {
        "name": "image",
        "properties": {field: {} for field in IMAGE},
    },
}


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        document = DOCUMENTS.get(self.path.partition("?")[0])
        self.send_response(200 if document else 404)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(document or {}).encode())


if __name__ == "__main__":
    address = (layout.CONTROLLER_ADDRESS, 9292)
    http.server.ThreadingHTTPServer(address, Handler).serve_forever()
