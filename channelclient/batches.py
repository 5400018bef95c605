"""Several changes in one transaction. Needs microversion 1.2."""

from collections.abc import Mapping, Sequence
from typing import Any

from channelclient import collection, transport
from channelclient.resources import BatchResult

#: The most requests in a batch.
MOST_FOR_AN_ADMIN, MOST_FOR_A_TENANT = 200, 50


class Batches:
    """Makes changes all together, or not at all."""

    def __init__(self, api: transport.Transport) -> None:
        self._api = api

    def send(
        self,
        requests: Sequence[Mapping[str, Any]],
        *,
        validate_only: bool = False,
    ) -> list[BatchResult]:
        """Return what each request did or, if only validated, would do.

        :param requests: as the API reference gives them.
        """
        batch = {"requests": requests, "validate_only": validate_only}
        reply = self._api.request("POST", "batches", body={"batch": batch})
        results = reply.body["batch"]["results"]
        return [collection.parse(BatchResult, each) for each in results]
