"""Who is calling: credentials, checked and then remembered for a while."""

import asyncio
import collections
from collections.abc import Callable, Iterator
import contextlib
import dataclasses
import hashlib
import threading
import time

import cachetools
from oslo_config import cfg
from oslo_context import context

from channelsvc.api.middleware import auth
from channelsvc.policies.access import Access, Policy
from channelsvc.proxy import keystone, refusals
from channelsvc.proxy.request import Credential
from channelsvc.proxy.workers import Workers

MAX_CACHED = 10_000
#: Seconds for which a bad credential is refused without asking again.
REFUSED_SECONDS = 5
#: Seconds that a caller waits for its turn and for Keystone's answer.
KEYSTONE_SECONDS = 15
#: Different unknown credentials that one source may have waiting.
MAX_QUEUED = 32


@dataclasses.dataclass(frozen=True)
class Caller:
    """An authenticated user, and what the policy lets that user do."""

    user_id: str
    project_id: str | None
    access: Access


class StaticCredentials:
    """The tokens in ``[api] token_file``, as Bearer or as Basic's password."""

    def __init__(self, conf: cfg.ConfigOpts, closed: threading.Event) -> None:
        self._tokens = auth.StaticTokens(conf.api.token_file, closed)
        self._policy = Policy(conf)
        # A caller remembers the policy's answers, which are slow to get.
        self._callers = cachetools.TTLCache[str, Caller](MAX_CACHED, 1)

    async def identify(self, credential: Credential, source: str) -> Caller:
        user = self._tokens.find(credential.secret.encode())
        if user is None:
            raise refusals.unauthenticated(given=True)
        caller = self._callers.get(key := user.model_dump_json())
        if caller is None:
            values = context.RequestContext(overwrite=False, **dict(user))
            caller = self._callers[key] = _caller(values, self._policy)
        return caller

    def close(self) -> None:
        """It holds nothing that outlives ``closed``."""


@dataclasses.dataclass
class _Accepted:
    caller: Caller
    renew_at: float
    good_until: float


class KeystoneCredentials:
    """Keystone's tokens and application credentials.

    One that is in use is checked again in the background, half way through
    its time and in threads that unknown credentials cannot take. So neither
    a slow Keystone nor a flood of bad credentials delays a known caller.
    """

    def __init__(
        self,
        conf: cfg.ConfigOpts,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._keystone = keystone.Keystone(conf)
        self._policy = Policy(conf)
        self._seconds: int = conf.proxy.credential_cache_seconds
        self._clock = clock
        self._lock = threading.Lock()
        self._accepted = cachetools.LRUCache[bytes, _Accepted](MAX_CACHED)
        # Apart, so that bad credentials push no good one out.
        self._refused = cachetools.TTLCache[bytes, bool](
            MAX_CACHED, REFUSED_SECONDS, clock
        )
        self._for_unknown = Workers("Keystone", threads=8, share=2)
        self._for_known = Workers("Keystone again", threads=4, share=1)
        self._renewals: dict[bytes, asyncio.Task[None]] = {}
        #: By source, how many requests wait with each unknown credential.
        self._queued: dict[str, collections.Counter[bytes]] = {}

    async def identify(self, credential: Credential, source: str) -> Caller:
        """:param source: where the client is, by which turns are shared."""
        key = hashlib.sha256(
            repr((credential.user, credential.secret)).encode()
        ).digest()
        known = self._recall(key)
        if known is None:
            with self._in_queue(source, key):
                return await self._ask(
                    self._for_unknown, source, key, credential
                )
        user_id, now = known.caller.user_id, self._clock()
        if now >= known.good_until:
            return await self._ask(self._for_known, user_id, key, credential)
        if now >= known.renew_at and key not in self._renewals:
            self._renewals[key] = asyncio.create_task(
                self._renew(known, key, credential)
            )
        return known.caller

    def close(self) -> None:
        self._for_unknown.close()
        self._for_known.close()

    @contextlib.contextmanager
    def _in_queue(self, source: str, key: bytes) -> Iterator[None]:
        queued = self._queued.setdefault(source, collections.Counter())
        if key not in queued and len(queued) >= MAX_QUEUED:
            raise refusals.too_many_credentials()
        queued[key] += 1
        try:
            yield
        finally:
            queued[key] -= 1
            if not queued[key]:
                del queued[key]
            if not queued:
                del self._queued[source]

    def _recall(self, key: bytes) -> _Accepted | None:
        with self._lock:
            if key in self._refused:
                raise refusals.unauthenticated(given=True)
            return self._accepted.get(key)

    async def _renew(
        self, known: _Accepted, key: bytes, credential: Credential
    ) -> None:
        try:
            with contextlib.suppress(refusals.Refusal):
                user_id = known.caller.user_id
                await self._ask(self._for_known, user_id, key, credential)
        finally:
            # If that failed, do not try again at every connection.
            known.renew_at = self._clock() + 1
            del self._renewals[key]

    async def _ask(
        self, workers: Workers, owner: str, key: bytes, credential: Credential
    ) -> Caller:
        try:
            async with asyncio.timeout(KEYSTONE_SECONDS):
                return await workers.run(
                    owner, lambda: self._check(key, credential)
                )
        except TimeoutError:
            raise refusals.unavailable("Keystone") from None

    def _check(self, key: bytes, credential: Credential) -> Caller:
        asked_at, asked_on = self._clock(), time.time()
        known = self._recall(key)
        if known and asked_at < min(known.renew_at, known.good_until):
            return known.caller  # Another asked while this one waited.
        identity = self._keystone.identify(credential)
        with self._lock:
            if identity is None:
                self._accepted.pop(key, None)
                self._refused[key] = True
                raise refusals.unauthenticated(given=True)
            seconds = min(self._seconds, identity.expires_at - asked_on)
            caller = _caller(identity.user, self._policy)
            self._accepted[key] = _Accepted(
                caller, asked_at + self._seconds / 2, asked_at + seconds
            )
        return caller


def _caller(user: context.RequestContext, policy: Policy) -> Caller:
    return Caller(str(user.user_id), user.project_id, Access(policy, user))
