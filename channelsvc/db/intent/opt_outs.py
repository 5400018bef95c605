"""Opt-outs: channels that a network's owner keeps rules from binding."""

from channelsvc.db.pairs import PairTable
from channelsvc.db.tables.intent import opt_outs

_TABLE = PairTable(opt_outs.c.network_id, opt_outs.c.channel_id)
of_networks, add, remove = _TABLE.get_many, _TABLE.add, _TABLE.remove
