"""What the relay's configuration comes to."""

from channelsvc.cmd.plain_log import PlainLog
from channelsvc.host import codec
from channelsvc.relay.settings import Settings


@codec.message("Start")
class Start:
    """All that the relay needs of its command line and its files."""

    settings: Settings
    detach: bool
    #: None if its logging needs oslo.log.
    log: PlainLog | None
