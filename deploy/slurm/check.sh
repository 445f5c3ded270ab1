#!/bin/bash
# Run both Slurm routes for real, on a throwaway one-node Slurm.
#
# It needs root, Debian's slurm-wlm, munge and iproute2, and dsparse[deploy] on the PATH. All of
# it lives in network and process namespaces of its own: nothing can reach it, and nothing stays.

set -euo pipefail
here=$(dirname "$(realpath "$0")")

if [[ ${1:-} != --inside ]]; then
    exec unshare --net --uts --pid --fork --kill-child --mount-proc "$here/check.sh" --inside
fi

root=$(mktemp -d)
trap 'status=$?; ((status == 0)) || tail -n 30 "$root"/*.log "$root"/jobs/*.out; rm -rf "$root"' EXIT
chmod 755 "$root"
mkdir "$root"/{state,spool,jobs}
cd "$root/jobs"

# The node's address is not 127.0.0.1, so that a job can tell what other nodes would reach.
hostname node
ip link set lo up
ip address add 10.0.0.1/32 dev lo
printf '127.0.0.1 localhost\n10.0.0.1 node\n' >"$root/hosts"
mount --bind "$root/hosts" /etc/hosts

# Slurm hands out GPUs by device file. These two lead nowhere, and serve to check the handing out.
mknod "$root/gpu0" c 1 3
mknod "$root/gpu1" c 1 5
echo "Name=gpu File=$root/gpu[0-1]" >"$root/gres.conf"
export SLURM_CONF=$root/slurm.conf
cat >"$SLURM_CONF" <<EOF
ClusterName=check
SlurmctldHost=node
AuthInfo=socket=$root/munge.socket
StateSaveLocation=$root/state
SlurmdSpoolDir=$root/spool
SlurmctldPidFile=$root/slurmctld.pid
SlurmdPidFile=$root/slurmd.pid
SlurmctldLogFile=$root/slurmctld.log
SlurmdLogFile=$root/slurmd.log
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName=node CPUs=2 RealMemory=4096 Gres=gpu:2
PartitionName=main Nodes=node Default=YES
EOF
mungekey --create --keyfile "$root/munge.key"
munged --key-file "$root/munge.key" --socket "$root/munge.socket" --pid-file "$root/munge.pid" \
    --log-file "$root/munge.log" --seed-file "$root/munge.seed"
slurmctld
slurmd

fail() { echo "FAILED: $*" && exit 1; }
eventually() {
    for _ in {1..240}; do "$@" && return || sleep 0.5; done
    fail "$@"
}
idle() { [[ $(sinfo --noheader --format %T) == idle && -z $(squeue --noheader) ]]; }
# expect NAME STATUS TEXT COMMAND...: it exits so, prints that, and leaves no job and no key.
expect() {
    local name=$1 wanted=$2 text=$3 status=0
    shift 3
    : >job.out
    timeout 300 "$@" >>job.out 2>&1 || status=$?
    ((status == wanted)) || fail "$name exited with $status, not $wanted"
    grep -q "$text" job.out || fail "$name did not print '$text'"
    eventually idle
    ! compgen -G '.dsparse-*' || fail "$name left its credentials"
    echo "ok: $name"
}
submit=(sbatch --wait --nodes 1 --ntasks-per-node 2 --cpus-per-task 1 --output job.out --open-mode append)
job=$here/job.sbatch
queue=(python "$here/jobqueue.py" --workers 2 --cores 1 --memory 2GB)
eventually idle

expect "sbatch" 0 "^right" "${submit[@]}" "$job" --report report.html "$here/../example_job.py"
[[ -s report.html ]] || fail "there is no report"
expect "sbatch, closed to strangers, a GPU for each worker" 0 "^closed; devices 0 1 threads 1 1" \
    "${submit[@]}" --gpus-per-task 1 "$job" "$here/check_job.py"
echo 'print("giving up"); raise SystemExit(7)' >fails.py
expect "sbatch, the script's status" 7 "^giving up" "${submit[@]}" "$job" fails.py

cat >cancels.py <<'EOF'
import os, time
try:
    os.system("scancel $SLURM_JOB_ID")
    time.sleep(200)
finally:
    print("unwound")
EOF
expect "sbatch, cancelled" 143 "^unwound" "${submit[@]}" "$job" cancels.py

expect "dask-jobqueue" 0 "^right" "${queue[@]}" "$here/../example_job.py"
expect "dask-jobqueue, closed to strangers, a GPU for each worker" 0 "^closed; devices 0 1 threads 1 1" \
    "${queue[@]}" --gpu "$here/check_job.py"
