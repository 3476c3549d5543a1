#!/bin/bash
# Runs `pytest -m cluster` against a real Slurm of three nodes. Needs root on Debian or Ubuntu.
# Arguments go to pytest, or after --run they are a command to run in its place.
# PYTHON names the interpreter (default: .venv/bin/python).
set -euo pipefail
script=$(realpath "$0")
cd "$(dirname "$script")/../.."
export PATH="$PATH:/usr/sbin:/sbin"

install_slurm() (
    # Debian starts and enables a service as it installs it, unless the service is masked or forbidden.
    # The ban lies in a mount namespace of its own, so it cannot outlive the installation.
    apt-get -o DPkg::Lock::Timeout=600 update
    DEBIAN_FRONTEND=noninteractive unshare --mount sh -ec '
        for starter in /usr/sbin/invoke-rc.d /usr/bin/deb-systemd-invoke /usr/bin/deb-systemd-helper; do
            if [ -e "$starter" ]; then mount --bind /bin/true "$starter"; fi
        done
        apt-get -o DPkg::Lock::Timeout=600 install --yes --no-install-recommends \
            slurmctld slurmd slurm-client munge iproute2'
)

# A node has its own network, name, processes and temporary folder. Killing the process in its .pid file ends
# them all at once, as a power cut would.
start_node() {
    local node=node$1
    echo "192.0.2.$1 $node" >>/run/slurm/hosts
    ip netns add "$node"
    ip link add "$node" up master switch type veth peer name eth0 netns "$node"
    ip -n "$node" address add "192.0.2.$1/24" dev eth0
    ip -n "$node" link set eth0 up
    ip -n "$node" link set lo up
    nsenter --net="/run/netns/$node" unshare --uts --pid --mount-proc --kill-child bash -ec '
        hostname "$0"
        mount -t tmpfs tmpfs /run/slurm/tmp
        slurmd -D &
        wait' "$node" >/dev/null 2>&1 &
    echo $! >"/run/slurm/$node.pid"
    disown
}

start_slurm() {
    ip link set lo up
    ip link add switch up type bridge
    ip address add 192.0.2.10/24 dev switch
    hostname login
    mount -t tmpfs -o mode=755 tmpfs /run
    mkdir -p /run/munge /run/slurm/{etc,state,tmp}
    printf '%s\n' "127.0.0.1 localhost" "192.0.2.10 login" >/run/slurm/hosts
    mount --bind /run/slurm/hosts /etc/hosts
    cp tests/cluster/slurm.conf /run/slurm/etc
    # Slurm hands out any character device as a GPU. These two are copies of /dev/null.
    mknod /run/slurm/gpu0 c 1 3
    mknod /run/slurm/gpu1 c 1 3
    echo "Name=gpu File=/run/slurm/gpu[0-1] Flags=no_gpu_env" >/run/slurm/etc/gres.conf
    # Snakemake drops SLURM_CONF on the way to a job, so the files must be where Slurm looks by default.
    mount --bind /run/slurm/etc /etc/slurm
    mungekey --create --keyfile /run/munge/key
    munged --key-file /run/munge/key --log-file /run/munge/log --seed-file /run/munge/seed
    for number in 1 2 3; do start_node $number; done
    slurmctld
    for _ in $(seq 120); do
        if [ "$(sinfo --noheader --Node --format=%t | sort -u)" = idle ]; then return; fi
        sleep 0.5
    done
    tail -n 30 /run/slurm/*.log >&2
    echo "Slurm did not start." >&2
    exit 1
}

if [ "$(id -u)" != 0 ]; then
    echo "The cluster tests start Slurm in private namespaces, which needs root: sudo $0" >&2
    exit 1
elif [ $$ != 1 ]; then
    type slurmctld slurmd sbatch munged ip >/dev/null 2>&1 || install_slurm
    # This script becomes the first process of the namespaces. When it ends, so does every daemon and job.
    exec unshare --net --mount --uts --pid --mount-proc --kill-child bash "$script" "$@"
else
    unset "${!SLURM_@}" "${!SBATCH_@}" SNAKEMAKE_PROFILE
    start_slurm
    # The tests' folders are shared, and TMPDIR is not.
    export PYTEST_DEBUG_TEMPROOT="${TMPDIR:-/tmp}" TMPDIR=/run/slurm/tmp
    if [ "${1:-}" = --run ]; then
        "${@:2}"
    else
        ROBUSTSURV_TEST_SLURM=1 "${PYTHON:-.venv/bin/python}" -m pytest -m cluster tests/cluster "$@"
    fi
fi
