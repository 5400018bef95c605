"""The size limits of requests and responses."""

BODY_BYTES = 2**20
BODY_DEPTH = 10
BODY_VALUES = 10_000
HEADER_BYTES = 2**16
PAGE_SIZE = 1000
CHANNELS_IN_A_SET = 500
BATCH_OF_AN_ADMIN = 200
BATCH_OF_A_TENANT = 50
#: After this long under the intent lock, it starts no further request.
TENANT_BATCH_SECONDS = 3
#: Seconds for which it waits for other tenants' batches.
TENANT_BATCH_WAIT = 15
SHARES_OF_A_CHANNEL = 1000
#: How many faults of one request are reported.
FAULTS = 20
#: Up to this, a body that is too large is read and thrown away. Closing the
#: connection at once would keep most clients from seeing the answer.
DISCARDED_BYTES = 32 * 2**20
