#!/usr/bin/env bash
# The first process of a test host, which has its own network, process table and mounts.
# Usage: host.sh DISK VENV WHEELS ADDRESS FOLDER_TO_HIDE...
set -euo pipefail
disk=$1 venv=$2 wheels=$3 address=$4
shift 4

until ip link show eth0 >/dev/null 2>&1; do sleep 0.1; done
hostname "$(basename "$disk")"
ip link set lo up && ip link set eth0 up && ip address add "$address/24" dev eth0

sed -E 's#^(root:[^:]*:0:0:[^:]*):.*#\1:/srv/home:/bin/bash#' /etc/passwd >"$disk/passwd"
printf '127.0.0.1 localhost\n%s %s\n' "$address" "$(hostname)" >"$disk/hosts"
mount --bind "$disk/passwd" /etc/passwd
mount --bind "$disk/hosts" /etc/hosts
mount --bind "$disk" /srv
mkdir -p /srv/{home/.hcan/venv,tmp,wheels}
mount --bind "$venv" /srv/home/.hcan/venv
mount --bind "$wheels" /srv/wheels
cd /
for hidden in "$@" /run /dev/shm; do mount -t tmpfs none "$hidden"; done
mount --bind /srv/tmp /tmp

mkdir /run/sshd
ssh-keygen -q -t ed25519 -N '' -f /run/host_key
/usr/sbin/sshd -D -f /dev/null -h /run/host_key -E /srv/sshd.log -o UsePAM=no -o StrictModes=no &
wait
