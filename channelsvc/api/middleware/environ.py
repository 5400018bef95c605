"""The keys under which middleware leaves its findings for the next."""

#: A RequestContext. It has no user until a token has been accepted.
CALLER = "channelsvc.caller"
REQUEST_ID = "openstack.request_id"
GLOBAL_REQUEST_ID = "openstack.global_request_id"
