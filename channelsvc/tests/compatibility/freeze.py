"""Writes the samples of the code that runs it; see tools/freeze-release."""

import json
import logging
import pathlib
import shutil
import sys
import tempfile

from channelsvc.tests import stand_in
from channelsvc.tests.compatibility import (
    comparison,
    examples,
    filling,
    guest_conversation,
    headers,
    internals,
    names,
    objects,
    python_api,
    transcript,
)
from channelsvc.tests.compatibility.control_plane import ControlPlane


def _write_json(path, document):
    path.write_text(json.dumps(document, indent=1) + "\n")


def _write_names(path, lines):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in sorted(set(lines))))


def _database(samples):
    with stand_in.Cloud() as cloud, ControlPlane(cloud=cloud.url) as service:
        ids = filling.fill(service, cloud)
        (samples / "database.sql").write_text(service.dump())
        shutil.copytree(service.keys, samples / "test-only-keys")
    return ids


def _transcript(samples, ids):
    script = transcript.script(ids)
    with ControlPlane(samples) as service:
        probe = examples.example(internals.PAYLOADS["probe answer"])
        script["probe"] = internals.write_payload(probe)
        service.agent.probe_answer = script["probe"]
        player = transcript.Player(service)
        for step in script["reads"]:
            step["answer"] = player.read(step)
        for step in script["writes"]:
            step["answer"] = player.write(step)
        script["notifications"] = player.notifications()
        script["hint"] = comparison.shape(player.hint())
        _write_json(samples / "transcript.json", script)
        document = service.request("GET", "/v1/openapi.json").json()
        _write_names(samples / "names/routes.txt", names.routes(document))
        _write_names(
            samples / "names/api-metrics.txt", names.metrics(service.metrics())
        )
    return next(x["answer"] for x in script["reads"] if "call" in x)


def _host_files(samples, plan):
    addresses = {objects.HOST_NAME: ("192.0.2.11", "2001:db8::11")}
    calls = [["main", "reply_1", f"id{n}", n + 0.5] for n in range(3)]
    with tempfile.TemporaryDirectory() as state:
        internals.save_plan(state, json.dumps(plan), addresses)
        shutil.copy(f"{state}/agent/plan.jsonl", samples)
        held = internals.load_plan(state, addresses)
        _write_json(samples / "plan-as-read.json", held)
        internals.write_journal(f"{state}/calls.1", calls, calls[1:2])
        shutil.copy(f"{state}/calls.1", samples)
        unfinished = internals.read_journal(f"{state}/calls.1")
        _write_json(samples / "calls-as-read.json", unfinished)


def _messages(samples):
    for name, kinds in internals.MESSAGES.items():
        with open(samples / f"{name}.txt", "w") as file:
            for kind in kinds:
                for message in examples.examples(kind):
                    data = internals.write_message(message)
                    print(data[:8].hex(), data[8:].decode(), file=file)
    payloads = {
        role: list(map(internals.write_payload, examples.examples(kind)))
        for role, kind in internals.PAYLOADS.items()
    }
    _write_json(samples / "rpc-payloads.json", payloads)


def _data_plane(samples):
    written = headers.written()
    _write_json(samples / "proxy-headers.json", written)
    header = bytes.fromhex(written[headers.FOR_BRIDGE])
    with guest_conversation.Conversation(header) as conversation:
        _write_json(samples / "guest-outcomes.json", conversation.run())
        frames = b"".join(conversation.frames.values())
    (samples / "guest-frames.bin").write_bytes(frames)


def _names(samples):
    for name, lines in names.LISTS.items():
        _write_names(samples / "names" / f"{name}.txt", lines())
    with open(samples / "names/python.jsonl", "w") as file:
        for name in python_api.public_names():
            print(json.dumps([name, python_api.describe(name)]), file=file)


def main(samples):
    samples.mkdir(parents=True)
    _host_files(samples, _transcript(samples, _database(samples)))
    _messages(samples)
    _data_plane(samples)
    _names(samples)


if __name__ == "__main__":
    logging.basicConfig(level=logging.CRITICAL)
    main(pathlib.Path(sys.argv[1]))
