# Runs as process 1 of private namespaces: sets up the host "head" and the parts that are
# named: "slurm" on head, the ssh "hosts" n1 to n3, and after both, Slurm "nodes" on those.
# All of it ends when standard input closes.
set -eu
umask 022 # sshd and munged refuse folders that others can write to
PATH=$PATH:/usr/sbin:/sbin
D=/run/cluster
parts=$*
hostname head
ip link set lo up
mount -t tmpfs -o mode=755 run /run
mount -t tmpfs shm /dev/shm
mkdir $D
# Slurm's name look-ups fail unless some address other than loopback exists.
ip link add br0 type bridge
ip addr add 10.77.0.254/24 dev br0
ip link set br0 up
printf '%s\n' '127.0.0.1 localhost' '10.77.0.254 head' \
    '10.77.0.1 n1' '10.77.0.2 n2' '10.77.0.3 n3' >$D/hosts
mount --bind $D/hosts /etc/hosts

await() {
    local deadline=$((SECONDS + 90))
    until "$@" </dev/null 2>$D/await.log; do
        ((SECONDS < deadline)) || { echo "gave up on: $*"; tail $D/*.log; exit 1; } >&2
        sleep 0.1
    done
}

is_idle() { [ "$(sinfo -h -p $1 -o %T | sort -u)" = idle ]; }

slurm() {
    head -c 128 /dev/urandom >$D/key
    chmod 400 $D/key
    mkdir $D/state $D/spool-{head,n1,n2,n3}
    munged --key-file $D/key --socket $D/munge --pid-file $D/munge.pid \
        --seed-file $D/seed --log-file $D/munge.log
    printf '%s\n' ClusterName=test 'SlurmctldHost=head' SlurmUser=root \
        AuthInfo=socket=$D/munge StateSaveLocation=$D/state SlurmdSpoolDir=$D/spool-%n \
        SlurmdPidFile=$D/slurmd-%n.pid TmpFS=/dev/shm ProctrackType=proctrack/linuxproc TaskPlugin=task/none \
        SelectType=select/cons_tres SelectTypeParameters=CR_CPU \
        SlurmdParameters=config_overrides 'NodeName=head CPUs=64' \
        'PartitionName=head Nodes=head Default=YES' >$SLURM_CONF
    if [[ $parts = *nodes* ]]; then
        printf '%s\n' 'NodeName=n[1-3] CPUs=8' 'PartitionName=nodes Nodes=n[1-3]' >>$SLURM_CONF
    fi
    echo CgroupPlugin=cgroup/v1 >$D/cgroup.conf # unused, but slurmd would look for one
    slurmctld -D 2>$D/slurmctld.log &
    slurmd -D 2>$D/slurmd.log &
    await is_idle head
}

# Each host has its own pids and /dev/shm, as real hosts do.
hosts() {
    mkdir /run/sshd $D/bin
    for key in host id; do ssh-keygen -q -t ed25519 -N '' -f $D/$key; done
    echo "n1,n2,n3 $(cat $D/host.pub)" >$D/known
    cat >$D/bin/ssh <<END
#!/bin/sh
exec /usr/bin/ssh -F /dev/null -i $D/id -o UserKnownHostsFile=$D/known \\
    -o KexAlgorithms=curve25519-sha256 "\$@"
END
    chmod +x $D/bin/ssh
    for i in 1 2 3; do
        ip netns add n$i
        ip link add v$i type veth peer name eth0 netns n$i
        ip link set v$i master br0 up
        ip -n n$i addr add 10.77.0.$i/24 dev eth0
        ip -n n$i link set eth0 up
        ip -n n$i link set lo up
        # HOME is empty there, which spares each login the user's shell start-up files.
        ip netns exec n$i unshare --uts --ipc --pid --fork --mount-proc sh -c "
            hostname n$i
            mount -t tmpfs shm /dev/shm
            exec /usr/sbin/sshd -D -f /dev/null -h $D/host -o ListenAddress=10.77.0.$i \
                -o PidFile=none -o AuthorizedKeysFile=$D/id.pub \
                -o PasswordAuthentication=no -o 'SetEnv=HOME=$D TMPDIR=/dev/shm'" &
    done
    for i in 1 2 3; do await $D/bin/ssh n$i true; done
}

nodes() {
    for i in 1 2 3; do
        $D/bin/ssh n$i SLURM_CONF=$SLURM_CONF /usr/sbin/slurmd -D 2>$D/slurmd-n$i.log &
    done
    await is_idle nodes
}

for part; do $part; done
echo ready
read -r _ || true
