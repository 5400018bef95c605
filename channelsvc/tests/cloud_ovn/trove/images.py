"""Push the guest's two images to the registry."""

import hashlib
import io
import json
import tarfile

import requests

from channelsvc.tests.cloud_ovn.trove import engine

REGISTRY = "http://registry.example.com:5000"
_TYPE = "application/vnd.oci.image."


def _upload(name, kind, data):
    digest = f"sha256:{hashlib.sha256(data).hexdigest()}"
    begun = requests.post(f"{REGISTRY}/v2/{name}/blobs/uploads/", timeout=60)
    requests.put(
        begun.headers["Location"], data, params={"digest": digest}, timeout=60
    ).raise_for_status()
    return {"mediaType": _TYPE + kind, "digest": digest, "size": len(data)}


def push(name, tag, files, **config):
    """:param files: where each of the image's files or directories is."""
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as archive:
        for inside, source in files.items():
            archive.add(source, inside)
    settings = json.dumps({"config": config}).encode()
    manifest = {
        "schemaVersion": 2,
        "mediaType": engine.MANIFEST,
        "config": _upload(name, "config.v1+json", settings),
        "layers": [_upload(name, "layer.v1.tar", layer.getvalue())],
    }
    requests.put(
        f"{REGISTRY}/v2/{name}/manifests/{tag}",
        json.dumps(manifest),
        headers={"Content-Type": engine.MANIFEST},
        timeout=60,
    ).raise_for_status()
