"""Renders the limit on the size of a request's body."""

from collections.abc import Iterator

from channelsvc.agent.haproxy.render import refusals
from channelsvc.agent.haproxy.render.refusals import Refusal

SCRIPT_NAME = "max_body.lua"

_TOO_LARGE = Refusal.TOO_LARGE

#: HAProxy's own rules see no further into a body than one buffer, so a
#: filter counts a chunked one as it streams by.
SCRIPT = f"""\
local MaxBody = {{id = "max_body", flags = filter.FLT_CFG_FL_HTX}}
MaxBody.__index = MaxBody

function MaxBody:new()
    return setmetatable({{}}, MaxBody)
end

function MaxBody:http_headers(txn, message)
    if not message:is_resp() then
        self.left = txn:get_var("txn.chunked_limit")
        if self.left then
            filter.register_data_filter(self, message.channel)
        end
    end
end

-- Only an error can end a request from here, and HAProxy logs each one. So
-- that guests cannot flood the log, a request may have to wait its turn.
local second, errors = 0, 0

function MaxBody:http_payload(txn, message)
    if self.left >= 0 then
        self.left = self.left - #(message:body() or "")
        if self.left >= 0 then
            return
        end
        txn:set_var("txn.refusal", "{_TOO_LARGE.reason}")
        txn.f:sc1_inc_gpc0()
    end
    if core.now().sec ~= second then
        second, errors = core.now().sec, 0
    end
    if errors < 5 then
        errors = errors + 1
        error("refused a chunked body over max_body", 0)
    end
    filter.wake_time(500)
    return 0
end

core.register_filter("max_body", MaxBody, function(class) return class end)
"""


def checks(max_body: int | None) -> Iterator[str]:
    """Yield the rules that mark a body which is known to be too large."""
    if max_body is None:
        return
    # Not hdr_val, which wraps round at 32 bits.
    yield _TOO_LARGE.when(
        f"{{ req.hdr(content-length),add(0) -m int gt {max_body} }}"
    )
    yield "acl chunked req.hdr(transfer-encoding) -m found"
    yield ".if !feature(LUA)"
    yield Refusal.LENGTH_REQUIRED.when("chunked")
    yield ".endif"


def counting(max_body: int | None) -> Iterator[str]:
    """Yield the lines that cut off an admitted, chunked body."""
    if max_body is None:
        return
    yield ".if feature(LUA)"
    yield "filter lua.max_body"
    # A filter cannot answer: it can only fail the request, which gives 400.
    text = "The body is malformed, or larger than the channel allows."
    yield f"http-error {refusals.reply(400, text)}"
    yield (
        f"http-after-response set-status {_TOO_LARGE.status} if "
        f"{{ status 400 }} {{ var(txn.refusal) -m str {_TOO_LARGE.reason} }}"
    )
    yield f"http-request set-var(txn.chunked_limit) int({max_body}) if chunked"
    yield (
        "http-request track-sc1 var(sess.channel_id),"
        f"concat(|{_TOO_LARGE.reason}) table {refusals.TABLE} if chunked"
    )
    yield ".endif"
