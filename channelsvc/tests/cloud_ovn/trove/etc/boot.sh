#!/bin/bash -e
# Boot a guest of Trove's, in mount and process namespaces of its own.
#
# usage: boot.sh ROOT SERVER_DIRECTORY CHANNEL_ID PROGRAMS ENGINE
# ROOT holds the guest's /etc, and PROGRAMS is the bin of Trove's virtualenv.
root=$1 server=$2 channel=$3 programs=$4 engine=$5
export PATH=$programs:/usr/sbin:/usr/bin TMPDIR=/tmp HOME=/tmp

mount --bind "$root/etc" /etc
own=$root/own
mkdir "$own"
mount -t tmpfs -o mode=755 own "$own"
mkdir -p "$own"/{dev/{shm,virtio-ports},run/{channel,mysqld}}
for device in null zero random urandom; do
    touch "$own/dev/$device"
    mount --bind /dev/$device "$own/dev/$device"
done
ln -s /proc/self/fd "$own/dev/fd"
# The socket is where the virtio-serial port would be.
mount --bind "$server" "$own/run/channel"
ln -s "/run/channel/$channel.sock" \
    "$own/dev/virtio-ports/channel.${channel:0:13}"
# The checkout may be in one of these.
for path in /opt /tmp; do
    layers=$own/layers$path
    mkdir -p "$layers"/{upper,work}
    chmod --reference=$path "$layers/upper"
    mount -t overlay overlay $path \
        -o "lowerdir=$path,upperdir=$layers/upper,workdir=$layers/work"
done
mount --rbind "$own/dev" /dev
mount --rbind "$own/run" /run
for path in /var/{log,tmp,lib/mysqld}; do
    mkdir -p "$path"
    mount -t tmpfs guest "$path"
done
# The agent would format and mount its volume, if it did not find it so.
mount -t tmpfs /dev/vdb /var/lib/mysql

# What Trove's image has.
useradd --no-create-home --uid 2000 agent
echo 'agent ALL=(ALL) NOPASSWD:ALL' >/etc/sudoers.d/agent
mkdir -p /opt/trove-guestagent
chown -R agent /opt/trove-guestagent /etc/trove
python "$engine" &
until [[ -S /run/docker.sock ]]; do sleep 0.1; done
exec setpriv --reuid=agent --regid=agent --init-groups \
    trove-guestagent --config-dir=/etc/trove/conf.d
