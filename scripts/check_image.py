"""Build the image with buildah, and run the main job and the cluster's roles in it.

For machines with no Docker engine. The base is made by debootstrap, with a copy of the Python that runs this, which
must have a folder of its own. Needs root, buildah, debootstrap and iproute2.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from launching import launch
from testbed import Hosts

PROJECT = Path(__file__).parent.parent
CERTIFICATES = "etc/ssl/certs/ca-certificates.crt"


def build(buildah, scratch):
    base = scratch / "base"
    launch(["debootstrap", "--variant=minbase", "--include=libsqlite3-0,libffi8,libreadline8t64", "trixie", base], 1200)
    shutil.copytree(sys.base_prefix, base / "usr/local", symlinks=True, dirs_exist_ok=True)
    # Trust what this machine trusts, in case it reaches the package indexes through a proxy.
    shutil.copy(f"/{CERTIFICATES}", base / "etc/host-certificates.crt")
    container = launch([*buildah, "from", "scratch"]).stdout.strip()
    launch([*buildah, "add", container, base, "/"], 600)
    settings = ["--env", "PIP_CERT=/etc/host-certificates.crt", "--env", "PATH=/usr/local/bin:/usr/bin:/usr/sbin"]
    launch([*buildah, "config", *settings, container])
    launch([*buildah, "commit", container, "test-base"], 600)
    arguments = ["--build-arg", "BASE=localhost/test-base", "--file", "docker/Dockerfile", "--tag", "lugt-mpi"]
    launch([*buildah, "build", *arguments, "."], 2400, cwd=PROJECT)
    return launch([*buildah, "from", "localhost/lugt-mpi"], 600).stdout.strip()


def check(buildah, container, scratch):
    def inside(*words, options=()):
        return [*buildah, "run", *options, container, "--", *words]

    assert launch(inside("id", "-u")).stdout.strip() == "1000"
    assert not launch(inside("find", "/etc/ssh", "/keys", "/home", "-name", "*key*", "-type", "f")).stdout
    stop_signal = launch([*buildah, "inspect", "--format", "{{.OCIv1.Config.StopSignal}}", container]).stdout
    assert stop_signal.strip() == "SIGUSR1"
    command = launch([*buildah, "inspect", "--format", "{{range .OCIv1.Config.Cmd}}{{.}} {{end}}", container]).stdout

    keys = scratch / "keys"
    keys.mkdir()
    os.chown(keys, 1000, 1000)
    launch(inside("cluster", "keys", options=["-v", f"{keys}:/keys"]))
    with Hosts(3) as hosts:
        head, *workers = hosts.names
        options = ["-v", f"{keys}:/keys:ro", "-v", f"{hosts.folder}/hosts:/etc/hosts:ro", "-v", "/dev/shm:/dev/shm"]
        hosts.shell(head, "mount -o remount,size=64m /dev/shm")  # Docker's default
        alone = launch([*hosts.on(head), *inside(*command.split(), options=options)], 300)
        print(alone.stdout, alone.stderr)
        assert "25 on 1 host" in alone.stdout
        assert "Converged" in alone.stdout

        for name in workers:
            hosts.serve(name, *inside("cluster", "worker", options=[*options, "--hostname", name]))
        options += ["--hostname", head, "--env", f"HOSTS={head}:9,{workers[0]}:8,{workers[1]}:8", "--env", "RANKS=25"]
        together = launch([*hosts.on(head), *inside("cluster", "head", options=options)], 300)
        print(together.stdout, together.stderr)
        assert "25 on 3 hosts" in together.stdout
        assert "Converged" in together.stdout


if __name__ == "__main__":
    os.environ["BUILDAH_ISOLATION"] = "chroot"
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        scratch.chmod(0o755)
        buildah = ["buildah", "--root", scratch / "root", "--runroot", scratch / "run", "--storage-driver", "vfs"]
        check(buildah, build(buildah, scratch), scratch)
    print("The image ran the main job alone, and across three hosts over ssh.")
