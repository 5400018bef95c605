"""Requests to a service on a release's database, and what they get."""

import json
import re

import oslo_messaging

from channelsvc.sandbox import waiting
from channelsvc.tests.compatibility import comparison, filling, objects

_HEADERS = "Content-Type", "Location", "OpenStack-API-Version"
#: These answers hold prose and advice that any release may improve.
_BY_SHAPE = re.compile(r"/(v1)?|/v1/presets.*|.*/diagnosis|/healthcheck")


def _reads(ids):
    yield from (f"GET {path}" for path in ("/", "/v1", "/healthcheck"))
    for plural in (
        "channels",
        "bindings",
        "rules",
        "networks",
        "quotas",
        "agents",
    ):
        yield f"GET /v1/{plural}"
    for path in (
        "channels?limit=2&tags=monitoring",
        "bindings?limit=2",
        f"channels/{ids['web']}",
        f"channels/{ids['datagrams']}",
        f"channels/{ids['web']}/tags",
        f"channels/{ids['web']}/tags/monitoring",
        f"channels/{ids['blue']}",
        f"bindings/{ids['web_on_blue']}",
        f"bindings/{ids['web_on_blue']}/diagnosis",
        f"bindings/{ids['datagrams_on_blue']}",
        f"networks/{ids['blue']}",
        f"networks/{ids['spare']}/channels",
        f"rules/{ids['mandatory_rule']}",
        "quotas/alice",
        "quotas/defaults",
        "agents/node1",
        "presets",
        "presets/prometheus-remote-write",
    ):
        yield f"GET /v1/{path}"
    yield "GET /v1/channels", None, "bob"
    yield "GET /v1/bindings", None, "alice"
    yield "GET /v1/agents", None, "bob"


def _calls(ids):
    known = {ids[name]: 0 for name in ("blue", "red", "spare")}
    for host, fields in (
        ("node1", {"known": known | {filling.SERVER: 0}}),
        ("node1", {"anchors": [f"namespace:ovnmeta-{ids['blue']}"]}),
        ("gateway1", {"anchors": ["gateway:gateway1"]}),
    ):
        request = json.dumps({"host": host, "format": 1} | fields)
        yield {"call": "get_plan", "arguments": {"request": request}}
    report = json.dumps({"host": "node1", "version": "1", "interval": 600})
    guest = {"network_id": ids["blue"], "port_id": ids["port"]}
    for method, arguments in {
        "report": {"report": report, "sequence": 2},
        "read_network": {"network_id": ids["blue"]},
        "read_server": {"server_id": filling.SERVER},
        "read_guest": guest | {"server_id": None},
    }.items():
        yield {"call": method, "arguments": arguments}


def _writes(ids):
    """``{new}`` in a request is the id that the latest POST made."""

    def binding(channel, network):
        return {"binding": {"channel_id": channel, "network_id": ids[network]}}

    # The stored claim on a port refuses this binding.
    yield "POST /v1/channels", {"channel": objects.channels(8080)["web"]}
    yield "POST /v1/bindings", binding("{new}", "blue"), "alice"
    # The stored opt-out keeps this rule off one network.
    rule = f"/v1/rules/{ids['optional_rule']}"
    yield f"PATCH {rule}", {"rule": {"description": "Again"}}
    yield f"GET /v1/bindings?channel_id={ids['both']}"
    yield "POST /v1/channels", {"channel": {"name": "incomplete"}}
    for fields in objects.channels(9000).values():
        yield "POST /v1/channels", {"channel": fields}
    channel = "/v1/channels/{new}"
    yield f"PATCH {channel}", {"channel": {"visibility": "shared"}}
    yield f"PUT {channel}/tags", {"tags": ["a", "b"]}
    for part in "projects/bob", "tags/c":
        yield f"PUT {channel}/{part}"
        yield f"DELETE {channel}/{part}"
    yield f"DELETE {channel}/tags"
    yield f"DELETE {channel}"
    yield "POST /v1/bindings", binding(ids["web"], "spare"), "alice"
    yield "PATCH /v1/bindings/{new}", {"binding": {"port_ids": [ids["port"]]}}
    yield "DELETE /v1/bindings/{new}"
    for decision in "reject", "approve":
        yield f"POST /v1/bindings/{ids['stream_on_red']}/{decision}"
    wanted = {"channels": [ids["stream"]]}
    yield f"PUT /v1/networks/{ids['spare']}/channels", wanted
    rule = {"channel_id": ids["web"], "project_ids": ["carol"]}
    yield "POST /v1/rules", {"rule": rule}
    yield "PATCH /v1/quotas/bob", {"quota": {"bindings": 9}}
    yield "DELETE /v1/quotas/bob"
    yield "DELETE /v1/agents/node1"
    # Last, since its notification shows that all the others have been sent.
    yield "DELETE /v1/rules/{new}"


def _http(line, body=None, user="admin"):
    return {"request": line, "body": body, "user": user}


def _requests(steps):
    return [_http(x) if isinstance(x, str) else _http(*x) for x in steps]


def script(ids):
    """Return the steps that only read, and then those that write."""
    return {
        "reads": [*_requests(_reads(ids)), *_calls(ids)],
        "writes": _requests(_writes(ids)),
    }


class Player:
    """Takes steps, and spells new ids and times the same in every run."""

    def __init__(self, service):
        self._service = service
        self._made = []

    def read(self, step):
        return self._stable(self._take(step))

    def write(self, step):
        return self._stable(self._take(step), comparison.without_times)

    def notifications(self):
        """Return all so far, once the last of them has been sent."""
        waiting.until(
            lambda: any(
                each["event_type"] == "channel.rule.delete"
                for each in self._service.notifications()
            ),
            "the last notification",
        )
        return self._stable(
            self._service.notifications(), comparison.without_times
        )

    def hint(self):
        """Give the agent the networks that were changed, so that it hears."""
        listed = self._service.request("GET", "/v1/networks").json()
        anchors = [f"namespace:ovnmeta-{x['id']}" for x in listed["networks"]]
        report = {"host": "node1", "version": "1", "interval": 600}
        report = json.dumps(report | {"anchors": anchors})
        self._service.call("report", report=report, sequence=1)
        return self._service.agent.hints.get(timeout=60)

    def _stable(self, document, edit=str):
        text = edit(json.dumps(document)).replace(self._service.url, "{url}")
        for number, made in enumerate(self._made):
            text = text.replace(made, f"{{new {number}}}")
        return json.loads(text)

    def _take(self, step):
        if "call" in step:
            return self._call(step["call"], step["arguments"])
        text = json.dumps([*step["request"].split(), step["body"]])
        method, path, body = json.loads(
            text.replace("{new}", "".join(self._made[-1:]))
        )
        response = self._service.request(method, path, body, step["user"])
        answer = response.json() if response.content else None
        if response.status_code == 201 and answer:
            self._made += [each["id"] for each in answer.values()]
        if not response.ok:
            codes = [each["code"] for each in answer["errors"]]
            answer = {"codes": codes, "shape": comparison.shape(answer)}
        elif _BY_SHAPE.fullmatch(path):
            answer = {"shape": comparison.shape(answer)}
        return {
            "status": response.status_code,
            "headers": {
                name: response.headers[name]
                for name in _HEADERS
                if name in response.headers
            },
            "body": answer,
        }

    def _call(self, method, arguments):
        try:
            return json.loads(self._service.call(method, **arguments))
        except oslo_messaging.RemoteError as error:
            return {"error": error.exc_type}
