#!/bin/sh
# usage: real.sh HEADLIGHT-TRAIN
# Starts a one-node Slurm cluster on 127.0.0.1 with its own config, ports and munge key, and checks
# the script of --slurm on it: a task that reaches its time limit requeues itself and ends with a
# local sweep's bytes, and scancel ends a task for good. It stops all that it started.
set -eu
train=$(cd "$(dirname "$1")" && pwd)/$(basename "$1")
PATH=$PATH:/usr/sbin
for tool in munged slurmctld slurmd sbatch; do
    command -v $tool >/dev/null ||
        { echo "$tool is missing: apt-get install slurmctld slurmd slurm-client munge"; exit 1; }
done

work=$(mktemp -d)
daemons=''
export SLURM_CONF="$work/slurm.conf"

stop_cluster() {
    if [ -n "$daemons" ]; then
        scancel --user="$(id -un)" 2>/dev/null || true
        (await 'the queue to empty' 60 queue_is_empty) || true
    fi
    for daemon in $daemons; do
        kill "$daemon" 2>/dev/null || true
        wait "$daemon" || true
    done
    rm -rf "$work"
}
trap stop_cluster EXIT
trap 'exit 1' INT TERM

fail() {
    tail -n 20 "$work"/*.log "$work"/*/slurm/*.log || true
    echo "FAILED: $*"
    exit 1
}

# await WHAT SECONDS COMMAND...
await() {
    what=$1 give_up=$(($(date +%s) + $2))
    shift 2
    until "$@"; do
        [ "$(date +%s)" -lt "$give_up" ] || fail "gave up waiting for $what"
        sleep 1
    done
}

queue_is_empty() { [ -z "$(squeue --noheader 2>/dev/null)" ]; }
node_is_idle() { [ "$(sinfo --noheader --format=%T 2>/dev/null)" = idle ]; }
shows() { scontrol show job "$1" | grep -q "$2"; }
has_started() { ls "$1"/*/checkpoints/step-* >/dev/null 2>&1; }

start_cluster() {
    port=$((20000 + $$ % 5000 * 2))
    chmod 755 "$work"
    mkdir "$work/state" "$work/spool"
    (umask 077 && dd if=/dev/urandom of="$work/munge.key" bs=1024 count=1 2>/dev/null)
    cat >"$SLURM_CONF" <<END
ClusterName=headlight
SlurmctldHost=$(uname -n | cut -d . -f 1)(127.0.0.1)
SlurmctldPort=$port
SlurmdPort=$((port + 1))
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=$(id -un)
SlurmdUser=$(id -un)
AuthType=auth/munge
AuthInfo=socket=$work/munge.socket,cred_expire=10
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName=node NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=4 RealMemory=8000
PartitionName=all Nodes=node Default=YES State=UP
END
    munged --foreground --force --key-file="$work/munge.key" --socket="$work/munge.socket" \
        --pid-file="$work/munge.pid" --seed-file="$work/munge.seed" >"$work/munged.log" 2>&1 &
    daemons=$!
    await munged 30 test -S "$work/munge.socket"
    slurmctld -D >"$work/slurmctld.log" 2>&1 &
    daemons="$! $daemons"
    slurmd -D -N node >"$work/slurmd.log" 2>&1 &
    daemons="$! $daemons"
    await 'the node' 60 node_is_idle
}

sweep() {
    "$train" configs/induction.toml --set sweep.seed=0,1,2,3 --set train.steps=500 "$@"
}

# Slurm's shortest limit is a minute. Rather than train that long, the last task's first attempt is
# frozen after its first steps, and thawed by the warning. The wrapper stands in for the program.
slow_down_last_task() {
    cat >"$work/slow" <<END
#!/bin/sh
[ "\$SLURM_ARRAY_TASK_ID.\${SLURM_RESTART_COUNT:-0}" = $1.0 ] || exec "$train" "\$@"
"$train" "\$@" &
trap 'kill -USR1 \$!; kill -CONT \$!' USR1
until grep -qs '^0,' $2/metrics.csv; do sleep 0.01; done
kill -STOP \$!
wait \$!
wait \$!
END
    chmod +x "$work/slow"
    sed "s|^program=.*|program=$work/slow|"
}

check_time_limit() {
    out="$work/cluster"
    name=$(sweep --shard 1/2 --dry-run --out "$out" | awk 'NR == 2 { print $1 }')
    sweep --slurm --array 2 --out "$out" | slow_down_last_task 1 "$out/$name" >"$work/job.sh"
    # The shortest limit that leaves room for the script's two minutes of warning.
    job=$(sbatch --parsable --time=3 "$work/job.sh")
    await 'the last task to requeue itself' 300 shows "${job}_1" 'Restarts=1'
    grep -q 'stopped by SIGUSR1 and saved' "$out/slurm/${job}_1.log" || fail 'the task did not save'
    shows "${job}_0" 'Restarts=0' || fail 'another task was requeued too'
    await 'the array to finish' 400 queue_is_empty
    shows "${job}_1" 'JobState=COMPLETED' || fail 'the last task did not complete'
    sweep --quiet --out "$work/local"
    diff -r -x slurm "$out" "$work/local" || fail 'the cluster wrote other bytes than a local sweep'
    echo 'ok  a task requeued itself at its time limit, and the bytes are those of a local sweep'
}

check_scancel() {
    out="$work/cancelled"
    sweep --slurm --array 1 --set train.steps=1e9 --out "$out" >"$work/endless.sh"
    job=$(sbatch --parsable "$work/endless.sh")
    await 'the task to train' 120 has_started "$out"
    scancel "${job}_0"
    await 'the task to end' 60 queue_is_empty
    grep -q 'stopped by SIGTERM and saved' "$out/slurm/${job}_0.log" || fail 'the task did not save'
    sleep 15
    queue_is_empty || fail 'the cancelled task came back'
    shows "${job}_0" 'JobState=CANCELLED' || fail 'the task is not cancelled'
    echo 'ok  scancel ended a task for good, with its state saved'
}

start_cluster
check_time_limit
check_scancel
