"""Networks, the whole set of channels on each, and their opt-outs."""

from collections.abc import Callable, Sequence
import contextlib

from channelclient import collection, errors
from channelclient.resources import ChannelSet, Network, OptOut


class Networks(collection.Findable[Network]):
    """The networks that the caller may bind channels to."""

    _model, _kind = Network, "network"

    def find(self, name_or_id: str) -> Network:
        """Also find, as ``read_only``, one that the project has servers on."""
        try:
            return super().find(name_or_id)
        except errors.NotFound:
            # Microversion 1.0 refuses this filter.
            with contextlib.suppress(errors.BadRequest, errors.NotFound):
                return self._named(name_or_id, read_only=True)
            raise

    def channels(self, id: str) -> ChannelSet:
        """Return the ids of a network's channels, with their ETag."""
        reply = self._send("GET", id, "channels")
        return collection.parse(ChannelSet, reply.body, reply.etag)

    def set_channels(
        self,
        id: str,
        channel_ids: Sequence[str],
        *,
        if_match: str | None = None,
    ) -> ChannelSet:
        """Bind and unbind, all or nothing, to leave exactly these.

        Leaving out a rule's channel opts out of it. The channels of
        mandatory rules stay.
        """
        body = {"channels": channel_ids}
        reply = self._send("PUT", id, "channels", body=body, if_match=if_match)
        return collection.parse(ChannelSet, reply.body, reply.etag)

    def edit_channels(
        self, id: str, change: Callable[[ChannelSet], Sequence[str]]
    ) -> ChannelSet:
        """Replace the set by ``change(set)``, losing nobody else's change."""

        def attempt() -> ChannelSet:
            current = self.channels(id)
            return self.set_channels(
                id, change(current), if_match=current.etag
            )

        return collection.guarded(attempt)


class OptOuts(collection.Deletable[OptOut]):
    """Opt-outs. Deleting one lets rules bind its channel again."""

    _model, _kind = OptOut, "opt_out"

    def create(self, *, channel_id: str, network_id: str) -> OptOut:
        """Keep optional rules from binding a channel. Since 1.2."""
        place = {"channel_id": channel_id, "network_id": network_id}
        return self._one("POST", fields=place)
