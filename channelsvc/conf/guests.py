"""Options of the [guests] group: where the agent finds bound servers."""

from oslo_config import cfg

OPTS: list[cfg.Opt] = [
    cfg.StrOpt(
        "libvirt_uri",
        default="qemu:///system",
        help="The hypervisor whose domains get virtio-serial ports. Set it "
        "empty on a host that has a bridge and no hypervisor.",
    ),
    cfg.StrOpt(
        "directory",
        default="$state_path/guests",
        help="A server is on this host while a directory in here is named "
        "after its id. Its unix sockets and pipes appear in that directory.",
    ),
    cfg.BoolOpt(
        "hold_queues",
        help="Have this host's bridge declare the queues of every bound "
        "server in the cloud, so that casts wait for one that is on no host "
        "yet. Turn it on for one or two hosts. When unset, it is on only in "
        "channelsvc-standalone.",
    ),
]
