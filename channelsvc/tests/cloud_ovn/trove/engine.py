"""A stand-in for Docker's daemon, with the calls that Trove's agent makes.

It pulls from a real registry. A container is a process with the guest's own
programs, the image's files and the mounts that were asked for. This runs in
the guest, on the standard library alone.
"""

import hashlib
from http import server
import io
import json
import os
import pathlib
import re
import socketserver
import struct
import subprocess
import tarfile
import urllib.parse
import urllib.request

MANIFEST = "application/vnd.oci.image.manifest.v1+json"
SOCKET = "/run/docker.sock"
STORE = pathlib.Path("/run/engine")
images, containers = {}, {}


def fetch(image, path=None):
    """Return an image's manifest, or one of its blobs."""
    registry, name, tag = re.fullmatch(r"(.+?)/(.+):(.+)", image).groups()
    url = f"http://{registry}/v2/{name}/{path or f'manifests/{tag}'}"
    request = urllib.request.Request(url, headers={"Accept": MANIFEST})
    with urllib.request.urlopen(request, timeout=60) as response:
        return response.read()


def blob(image, descriptor):
    data = fetch(image, f"blobs/{descriptor['digest']}")
    if descriptor["digest"] != f"sha256:{hashlib.sha256(data).hexdigest()}":
        raise OSError(f"a blob of {image} is damaged")
    return data


def pull(image):
    manifest = json.loads(fetch(image))
    root = STORE / manifest["config"]["digest"].replace(":", "-")
    for layer in manifest["layers"]:
        with tarfile.open(fileobj=io.BytesIO(blob(image, layer))) as archive:
            archive.extractall(root)
    images[image] = root, json.loads(blob(image, manifest["config"]))["config"]


class Container:
    def __init__(self, name, spec):
        self.name, self.spec, self.process = name, spec, None
        self.root, self.config = images[spec["Image"]]
        self.log = STORE / f"{name}.log"

    def run(self, command, output):
        mounts = "".join(
            "mount --bind -o {2} {0} {1}\n".format(*each.split(":"))
            for each in self.spec["HostConfig"]["Binds"]
        )
        user, _, group = (self.spec.get("User") or "0:0").partition(":")
        environment = dict(x.split("=", 1) for x in self.spec.get("Env") or ())
        path = f"{self.root}/usr/local/bin:{os.environ['PATH']}"
        return subprocess.Popen(
            [
                *("unshare", "--mount", "sh", "-ec", mounts + 'exec "$@"', ""),
                *("setpriv", f"--reuid={user}", f"--regid={group}"),
                *("--clear-groups", *command),
            ],
            cwd=f"{self.root}{self.config.get('WorkingDir', '')}",
            env=environment | {"PATH": path},
            stdout=output,
            stderr=output,
        )

    def start(self):
        command = self.config.get("Entrypoint", []) + self.spec["Cmd"]
        with self.log.open("w") as log:
            self.process = self.run(command, log)

    def describe(self):
        running = self.process and self.process.poll() is None
        state = {"Status": "running" if running else "exited"}
        if check := self.spec.get("Healthcheck"):
            _, *command = check.get("test") or check["Test"]
            failed = self.run(command, subprocess.DEVNULL).wait()
            failure = "starting" if running else "unhealthy"
            state["Health"] = {"Status": failure if failed else "healthy"}
        return {
            "Id": self.name,
            "State": state,
            "Config": {"Tty": False},
            "HostConfig": {"LogConfig": {"Type": "json-file"}},
        }


def answer(path, query, body):
    """Return what to send. A ``KeyError`` is Docker's 404."""
    match re.sub(r"^/v[\d.]+", "", path).split("/", 2)[1:]:
        case ["version"]:
            return {"ApiVersion": "1.44"}
        case ["images", "create"]:
            pull(f"{query['fromImage']}:{query['tag']}")
            return {}
        case ["images", rest]:
            return {"Id": images[rest.removesuffix("/json")][0].name}
        case ["distribution", rest]:
            digest = hashlib.sha256(fetch(rest.removesuffix("/json")))
            return {"Descriptor": {"digest": f"sha256:{digest.hexdigest()}"}}
        case ["containers", "create"]:
            containers[query["name"]] = Container(query["name"], body)
            return {"Id": query["name"]}
        case ["containers", rest]:
            name, _, verb = rest.partition("/")
            return act(containers[name], verb)
    raise OSError(f"the stand-in lacks {path}")


def act(container, verb):
    match verb:
        case "json":
            return container.describe()
        case "start":
            container.start()
            return {}
        case "wait":
            return {"StatusCode": container.process.wait()}
        case "logs":
            container.process.wait()  # The agent follows only a backup.
            text = container.log.read_bytes()
            print(text.decode(), flush=True)
            return struct.pack(">BxxxI", 1, len(text)) + text
    raise OSError(f"the stand-in cannot {verb} a container")


class Handler(server.BaseHTTPRequestHandler):
    def do_GET(self):
        url = urllib.parse.urlsplit(self.path)
        query = dict(urllib.parse.parse_qsl(url.query))
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        path = urllib.parse.unquote(url.path)
        try:
            status, reply = 200, answer(path, query, json.loads(body or "{}"))
        except KeyError as error:
            status, reply = 404, {"message": f"No such image: {error}"}
        except OSError as error:
            status, reply = 500, {"message": str(error)}
        self.send_response(status)
        self.end_headers()
        is_log = isinstance(reply, bytes)
        self.wfile.write(reply if is_log else json.dumps(reply).encode())

    do_POST = do_DELETE = do_GET

    def log_message(self, *arguments):
        pass


if __name__ == "__main__":
    os.umask(0)
    engine = socketserver.ThreadingUnixStreamServer(SOCKET, Handler)
    os.umask(0o022)
    engine.serve_forever()
