# Runs as process 1 of private namespaces, as the host "a", and makes the host "b".
# A cable joins them, shaped each way by: tc ... tbf "$@". Each host has its own core.
# All of it ends when standard input closes.
set -eu
hostname a
mount -t tmpfs -o mode=755 run /run
mount -t tmpfs shm /dev/shm
mount -t sysfs sys /sys  # where UCX looks for network devices
printf '%s\n' '127.0.0.1 localhost' '10.78.0.1 a' '10.78.0.2 b' >/run/hosts
mount --bind /run/hosts /etc/hosts
ip netns add b
ip link add eth0 type veth peer name eth0 netns b
ip addr add 10.78.0.1/24 dev eth0
ip -n b addr add 10.78.0.2/24 dev eth0
for device in lo eth0; do
    ip link set $device up
    ip -n b link set $device up
done
tc qdisc add dev eth0 root tbf "$@"
tc -n b qdisc add dev eth0 root tbf "$@"
until ip link show eth0 | grep -q 'state UP' && ip -n b link show eth0 | grep -q 'state UP'
do sleep 0.1; done

# What launchers call in place of ssh.
cat >/run/remote-shell <<'END'
while [ "${1#-}" != "$1" ]; do shift; done
[ "$1" = b ] || { shift; exec sh -c "$*"; }
shift
exec ip netns exec b unshare --uts --ipc --mount taskset -c "$CORE_OF_B" \
    sh -c "hostname b; mount -t tmpfs shm /dev/shm; $*"
END
mount -o remount,exec /run
sed -i '1i #!/bin/sh' /run/remote-shell
chmod +x /run/remote-shell
echo ready
read -r _ || true
