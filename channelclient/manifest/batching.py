"""Sends steps to the service, in as few batches as its limits allow."""

from collections.abc import Mapping, Sequence
import functools
import json
import re
from typing import Any

from channelclient import batches, errors
from channelclient.client import Client
from channelclient.manifest import schema
from channelclient.manifest.changes import Step
from channelclient.manifest.source import Refusal
from channelclient.resources import BatchResult
from channelclient.yaml_text import Location

# A little under the API's limits for one body.
_MOST_BYTES, _MOST_VALUES = 1_000_000, 9_900
_FAULT = re.compile(r"requests\[([0-9]+)\]: (?:([a-z_]+(?:[.\[]\S*)?): )?(.*)")
_STEP_OF_A_FIELD = re.compile(r"\[([0-9]+)\]|([^.\[]+)")


class Refused(Exception):
    """The service has refused some of a batch's steps."""

    def __init__(
        self, error: errors.ApiError, faults: list[tuple[Step, Refusal]]
    ) -> None:
        self.error = error
        self.step = faults[0][0]
        self.refusals = [refusal for _, refusal in faults]


class _TooSlow(Exception):
    """The service has given up on a batch, and later ones are now smaller."""


class Sender:
    def __init__(self, client: Client, admin: bool) -> None:
        self._client = client
        self._most_steps = (
            batches.MOST_FOR_AN_ADMIN if admin else batches.MOST_FOR_A_TENANT
        )
        #: The ids of the channels that steps have really created.
        self._made: dict[Step, str] = {}
        self._size = functools.cache(_size)

    def check(self, steps: Sequence[Step]) -> list[Refusal]:
        """Have the service try the steps, and fill in their results.

        A batch after the first is tried with only the earlier steps that it
        needs. Its conflicts are passed over if another might have ended them,
        and such a step gets no result.
        """
        refusals: list[Refusal] = []
        pending = [*steps]
        while pending:
            batch = self._take(pending, with_needs=True)
            try:
                results = self._send(batch, validate_only=True)
            except _TooSlow:
                if self._take(pending, with_needs=True) == batch:
                    del pending[0]  # With its needs, it is too slow to try.
                continue
            except Refused as refused:
                failed = refused.step
                absent = set(steps[: steps.index(failed)]).difference(batch)
                if not isinstance(refused.error, errors.Conflict) or all(
                    each.method == "POST" for each in absent
                ):
                    refusals += refused.refusals
                    break
                pending = [x for x in pending if failed not in (x, *x.needs)]
                continue
            for step, result in zip(batch, results, strict=True):
                step.result = step.result or result
            pending = [each for each in pending if each.result is None]
        return refusals

    def make(self, steps: Sequence[Step]) -> list[Step]:
        """Carry out as many steps as one batch holds, and return them.

        If there are none, the batch was too slow, and the next is smaller.
        """
        batch = self._take(steps, with_needs=False)
        try:
            results = self._send(batch, validate_only=False)
        except _TooSlow:
            return []
        for step, result in zip(batch, results, strict=True):
            if (step.method, step.path) == (
                "POST",
                "channels",
            ) and result.body:
                self._made[step] = result.body["id"]
        return batch

    def _take(self, steps: Sequence[Step], with_needs: bool) -> list[Step]:
        batch: dict[Step, None] = {}
        size = values = 0
        for step in steps:
            group = (*step.needs, step) if with_needs else (step,)
            more = [each for each in group if each not in batch]
            size += sum(self._size(each)[0] for each in more)
            values += sum(self._size(each)[1] for each in more)
            if batch and (
                len(batch) + len(more) > self._most_steps
                or size > _MOST_BYTES
                or values > _MOST_VALUES
            ):
                break
            batch |= dict.fromkeys(more)
        return [*batch]

    def _send(
        self, batch: list[Step], validate_only: bool
    ) -> list[BatchResult]:
        ids = self._made | {step: f"${n}" for n, step in enumerate(batch)}
        requests = [_request(step, ids) for step in batch]
        try:
            return self._client.batches.send(
                requests, validate_only=validate_only
            )
        except errors.ApiError as error:
            faults = [
                _located(batch[int(found[1])], found[2], found[3])
                for fault in error.faults
                if (found := _FAULT.fullmatch(fault.detail))
            ]
            in_time = batch.index(faults[0][0]) if faults else 0
            if in_time and error.status == 413:
                self._most_steps = in_time
                raise _TooSlow from error
            # Such as an entry that is too large for any batch.
            if not faults and error.status in (400, 413):
                largest = max(batch, key=self._size)
                faults = [_located(largest, None, error.detail)]
            if not faults:
                raise
            raise Refused(error, faults) from error


def _request(step: Step, ids: Mapping[Step, str]) -> dict[str, Any]:
    path, body = step.path, step.body
    if channel := step.channel:
        channel_id = ids[channel] if isinstance(channel, Step) else channel
        path = path.replace("{channel}", channel_id, 1)
        if step.method == "POST":
            body = body | {"channel_id": channel_id}
    return {
        "method": step.method,
        "path": f"/v1/{path}",
        "query": step.query,
        "body": body,
        "unless_bound": step.unless_bound,
        **step.conditions,
    }


def _located(
    step: Step, field: str | None, cause: str
) -> tuple[Step, Refusal]:
    """Return a fault of the service's, at the manifest's own field."""
    inner: Location = tuple(
        int(index) if index else name
        for index, name in _STEP_OF_A_FIELD.findall(field or "")
    )
    if inner:
        inner = (schema.RENAMED.get(str(inner[0]), inner[0]), *inner[1:])
    if inner[:2] == ("http", "headers") and cause.startswith(("'{", '"{')):
        # The service quotes what is between the braces, which may be secret.
        cause = (
            "what is between its braces "
            + cause[cause.rfind("is not a field") :]
        )
    if step.method == "DELETE":
        cause = f"cannot delete {step.path.replace('{channel}/', '')}: {cause}"
    return step, Refusal(step.at + inner, cause)


def _size(step: Step) -> tuple[int, int]:
    """Return no less than the bytes and the values of a step's request."""
    given = step.body | step.conditions
    return len(json.dumps(given)) + 400, _count(given) + 8


def _count(value: Any) -> int:
    inner = value.values() if isinstance(value, dict) else value
    return 1 + (
        sum(map(_count, inner)) if isinstance(value, dict | list) else 0
    )
