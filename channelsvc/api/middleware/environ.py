"""The WSGI environ keys in which middleware passes values inward."""

#: An oslo.context RequestContext. It has no user until a token is accepted.
CALLER = "channelsvc.caller"
MICROVERSION = "channelsvc.microversion"
REQUEST_ID = "openstack.request_id"
GLOBAL_REQUEST_ID = "openstack.global_request_id"
