"""Options of the [metering] group."""

from oslo_config import cfg

OPTS: list[cfg.Opt] = [
    cfg.IntOpt(
        "retention_days",
        default=400,
        min=0,
        max=36500,
        help="How many days before today usage is kept for. 0 keeps it for "
        "ever. Usage that is older when its host reports it is dropped. Give "
        "every conductor the same value.",
    ),
    cfg.IntOpt(
        "notification_interval",
        default=300,
        min=1,
        help="Seconds between rounds of channel.usage.update notifications. "
        "Each round sends the daily totals that have grown since the last.",
    ),
]
