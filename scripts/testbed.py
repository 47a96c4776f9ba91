"""Several hosts on one machine, as namespaces on a bridge. Needs root, and changes nothing outside them.

A host is a process that holds its namespaces, so ending those processes cleans up everything.
"""

import os
import sys
import tempfile
from pathlib import Path

from launching import kill, launch, mpirun, start, wait_for

SUBNET = "10.213.0"


def is_open_mpi():
    return "Open MPI" in launch([sys.executable, "-m", "mpi4py", "--mpi-lib-version"]).stdout


class Hosts:
    def __init__(self, count):
        self.names = [f"lugt{os.getpid()}h{number}" for number in range(1, count + 1)]
        self._scratch = tempfile.TemporaryDirectory(prefix="lugt-")
        self.folder = Path(self._scratch.name)
        self._processes, self._holders = [], {}

    def __enter__(self):
        try:
            self._build()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in reversed(self._processes):
            kill(process)
        self._scratch.cleanup()

    def on(self, name):
        """The words before a command that is to run on this host."""
        return ["nsenter", "--target", str(self._holders[name]), "--net", "--uts", "--ipc", "--mount", "--wd=."]

    def shell(self, name, script):
        return launch([*self.on(name), "sh", "-ec", script]).stdout

    def serve(self, name, *command, env=None):
        """A background process, which ends with the hosts. Its output goes to a log in `folder`."""
        log = self.folder / f"{len(self._processes)}.log"
        self._processes.append(start([*self.on(name), "sh", "-c", f'exec "$@" > {log} 2>&1', "sh", *command], env=env))

    def bytes_sent(self, name):
        return int(self.shell(name, "grep eth0: /proc/net/dev").split(":")[1].split()[8])

    def mpirun(self, hostfile, ranks):
        """The words before a command that is to run on all hosts, with a script in place of ssh."""
        agent = self.folder / "enter"
        if not is_open_mpi():
            options = ["-f", hostfile, "-launcher", "ssh", "-launcher-exec", agent, "-iface", "eth0"]
        elif "(Open MPI) 4" in launch([mpirun(2)[0], "--version"]).stdout:
            options = ["--hostfile", hostfile, "--bind-to", "none", "--mca", "plm_rsh_agent", agent]
        else:
            options = ["--hostfile", hostfile, "--bind-to", "none", "--prtemca", "plm_ssh_agent", agent]
        return [*self.on(self.names[0]), *mpirun(ranks), *options]

    def one_rank_each(self):
        hostfile = self.folder / "hostfile"
        hostfile.write_text("".join(name + (" slots=1\n" if is_open_mpi() else ":1\n") for name in self.names))
        return self.mpirun(hostfile, len(self.names))

    def limit_rate(self, rate, names=None, burst="16kb"):
        """Of all that each host sends."""
        for name in names or self.names:
            self.shell(name, f"tc qdisc add dev eth0 root tbf rate {rate} burst {burst} latency 400ms")
            # BBR, where it is the default, pauses to probe the link and so leaves it idle at times.
            self.shell(name, f"ip route replace {SUBNET}.0/24 dev eth0 congctl reno")

    def delay_last_host(self, milliseconds):
        """In both directions. This goes through vde's wirefilter, since not every kernel has netem."""
        self.shell(
            "switch",
            f"""ip tuntap add near mode tap; ip tuntap add far mode tap; ip link add detour type bridge
            ip link set port{len(self.names)} master detour; ip link set near master detour; ip link set far master hub
            for link in near far detour; do ip link set $link up; done""",
        )
        socket = self.folder / "vde"
        self.serve("switch", "sh", "-c", f"sleep infinity | vde_switch --hub --tap near --sock {socket}")
        wait_for((socket / "ctl").exists)
        self.serve("switch", "sh", "-c", f"sleep infinity | wirefilter -v {socket}:tap://far -d {milliseconds}+0")
        wait_for(lambda: "LOWER_UP" in self.shell("switch", "ip link show far"))

    def _build(self):
        addresses = "".join(f"{SUBNET}.{number} {name}\n" for number, name in enumerate(self.names, start=1))
        (self.folder / "hosts").write_text("127.0.0.1 localhost\n" + addresses)
        for name in ("switch", *self.names):
            # Without their own name, IPC and /dev/shm, ranks would bypass the link through shared memory.
            ready = self.folder / f"{name}.ready"
            setup = f"""hostname {name}; ip link set lo up; mount -t tmpfs tmpfs /dev/shm
                mount --bind {self.folder}/hosts /etc/hosts; touch {ready}; exec sleep 7200"""
            self._processes.append(start(["unshare", "--net", "--uts", "--ipc", "--mount", "sh", "-ec", setup]))
            self._holders[name] = self._processes[-1].pid
            wait_for(ready.exists, 10)
        self.shell("switch", "ip link add hub type bridge; ip link set hub up")
        for number, name in enumerate(self.names, start=1):
            self.shell(
                "switch",
                f"""ip link add port{number} type veth peer name eth0 netns {self._holders[name]}
                ip link set port{number} master hub up""",
            )
            self.shell(name, f"ip address add {SUBNET}.{number}/24 dev eth0; ip link set eth0 up")

        cases = "".join(f'{name}) exec {" ".join(self.on(name))} sh -c "$*" ;;\n' for name in self.names)
        agent = self.folder / "enter"
        agent.write_text(
            '#!/bin/sh\nwhile [ "${1#-}" != "$1" ]; do shift; done\n'
            f"host=$1; shift\ncase $host in\n{cases}esac\nexit 1\n"
        )
        agent.chmod(0o755)
