"""The limit on a request's body."""

from collections.abc import Iterator

from channelsvc.agent.haproxy import refusals
from channelsvc.agent.haproxy.refusals import Refusal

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

function MaxBody:http_payload(txn, message)
    self.left = self.left - #(message:body() or "")
    if self.left < 0 then
        txn:set_var("txn.refusal", "{_TOO_LARGE.reason}")
        txn.f:sc1_inc_gpc0()
        txn:done({{
            status = {_TOO_LARGE.status},
            headers = {{["content-type"] = {{"text/plain"}}}},
            body = "{_TOO_LARGE.text}\\n",
        }})
    end
end

core.register_filter("max_body", MaxBody, function(class) return class end)
"""


def checks(max_body: int | None) -> Iterator[str]:
    """Yield the rules that mark a body which is known to be too large."""
    if max_body is None:
        return
    yield _TOO_LARGE.when(f"{{ req.hdr_val(content-length) gt {max_body} }}")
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
    yield f"http-request set-var(txn.chunked_limit) int({max_body}) if chunked"
    yield (
        "http-request track-sc1 var(sess.channel_id),"
        f"concat(|{_TOO_LARGE.reason}) table {refusals.TABLE} if chunked"
    )
    yield ".endif"
