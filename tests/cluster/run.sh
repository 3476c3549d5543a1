#!/bin/bash
# Runs `pytest -m cluster` against a real single-node Slurm. Needs root on Debian or Ubuntu.
# Arguments go to pytest. PYTHON names the interpreter (default: .venv/bin/python).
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

start_slurm() {
    ip link set lo up
    # With 127.0.0.1 alone, getaddrinfo takes the machine to have no IPv4.
    ip address add 127.0.0.2/8 dev lo
    hostname localhost
    mount -t tmpfs -o mode=755 tmpfs /run
    mkdir -p /run/munge /run/slurm/{etc,state,spool}
    cp tests/cluster/slurm.conf /run/slurm/etc
    # Slurm hands out any character device as a GPU. These two are copies of /dev/null.
    mknod /run/slurm/gpu0 c 1 3
    mknod /run/slurm/gpu1 c 1 3
    echo "Name=gpu File=/run/slurm/gpu[0-1] Flags=no_gpu_env" >/run/slurm/etc/gres.conf
    # Snakemake drops SLURM_CONF on the way to a job, so the files must be where Slurm looks by default.
    mount --bind /run/slurm/etc /etc/slurm
    mungekey --create --keyfile /run/munge/key
    munged --key-file /run/munge/key --log-file /run/munge/log --seed-file /run/munge/seed
    slurmctld
    slurmd
    for _ in $(seq 120); do
        if [ "$(sinfo --noheader --format=%t)" = idle ]; then return; fi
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
    ROBUSTSURV_TEST_SLURM=1 "${PYTHON:-.venv/bin/python}" -m pytest -m cluster tests/cluster "$@"
fi
