#!/usr/bin/env bash
# The roles of compose.yaml's containers. The keys are made at start, in a volume that only they mount.
set -euo pipefail
role=$1
shift

case $role in
keys)
    for key in host user; do
        [ -e "/keys/$key" ] || ssh-keygen -q -t ed25519 -N "" -f "/keys/$key"
    done
    echo "* $(cat /keys/host.pub)" > /keys/known_hosts
    ;;
worker)
    exec /usr/sbin/sshd -D -e -f /dev/null -p 2222 -h /keys/host -o PidFile=none -o "SetEnv PATH=$PATH" \
        -o AuthorizedKeysFile=/keys/user.pub -o PasswordAuthentication=no -o KbdInteractiveAuthentication=no
    ;;
head)
    ssh="ssh -p 2222 -i /keys/user -o UserKnownHostsFile=/keys/known_hosts -o BatchMode=yes -o ConnectionAttempts=30"
    exec mpirun --host "$HOSTS" -n "$RANKS" --bind-to none --prtemca plm_ssh_agent "$ssh" python -m lugt_mpi "$@"
    ;;
*)
    echo "usage: cluster keys | worker | head [OPTIONS]" >&2
    exit 2
    ;;
esac
