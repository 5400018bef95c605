#!/usr/bin/env bash
# Run an agent that expects to own a machine, where it cannot harm this one.
# machine.py starts this in new mount, PID, UTS and IPC namespaces.
#
# usage: machine.sh DIRECTORY CAPABILITIES COMMAND...
#   DIRECTORY/root     files that are laid over /etc, /usr and /var
#   DIRECTORY/log      becomes /var/log
#   DIRECTORY/cmdline  if it exists, the kernel's parameters
#   DIRECTORY/disk     if it exists, a file that becomes /dev/sda
set -euo pipefail
directory=$1 capabilities=$2
shift 2
if (($$ != 1)); then
    echo "$0: not in namespaces of its own" >&2
    exit 1
fi

# Writes to the system's directories end up in memory.
scratch=$directory/scratch
mkdir -p "$scratch" "$directory/log"
mount -t tmpfs scratch "$scratch"
for top in etc usr var; do
    mkdir "$scratch/$top" "$scratch/$top-work"
    [[ ! -d $directory/root/$top ]] || cp -aT "$directory/root/$top" "$scratch/$top"
    mount -t overlay overlay "/$top" \
        -o "lowerdir=/$top,upperdir=$scratch/$top,workdir=$scratch/$top-work"
done
mount --bind "$directory/log" /var/log
mount -t tmpfs netns /run/netns

# None of this machine's disks, and none of its kernel's switches.
mkdir "$scratch/dev" "$scratch/dev/shm"
cp -a /dev/{null,zero,random,urandom,fd,stdin,stdout,stderr} "$scratch/dev"
mount --bind "$scratch/dev" /dev
mount -o remount,bind,ro /sys
for path in /sys/block /sys/dev/block /sys/class/block; do
    mount -t tmpfs -o ro none $path
done
for path in /proc/sys /proc/sysrq-trigger; do
    [[ ! -e $path ]] || mount --bind -o ro $path $path
done
mount --bind /proc/sys/net /proc/sys/net
mount -o remount,bind,rw /proc/sys/net

[[ ! -e $directory/cmdline ]] || mount --bind "$directory/cmdline" /proc/cmdline
if [[ -e $directory/disk ]]; then
    touch /dev/sda
    mount --bind "$directory/disk" /dev/sda
fi
cd /
exec setpriv --bounding-set "-all$capabilities" --inh-caps -all "$@"
