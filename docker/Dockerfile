# From the project's folder:  docker build -f docker/Dockerfile -t lugt-mpi .
ARG BASE=python:3.15-slim-trixie
FROM ${BASE}

# Installing the ssh server makes host keys, which must not stay in an image.
RUN apt-get update \
    && apt-get install -y --no-install-recommends openssh-client openssh-server \
    && rm -rf /var/lib/apt/lists/* /etc/ssh/ssh_host_*

COPY pyproject.toml README.md LICENSE /src/
COPY lugt_mpi /src/lugt_mpi
RUN python3 -m venv /opt/lugt \
    && /opt/lugt/bin/pip install --no-cache-dir "/src[openmpi,jit,data]" \
    && rm -r /src

COPY docker/cluster.sh /usr/local/bin/cluster
RUN useradd --create-home --uid 1000 --password '*' lugt \
    && install -d -o lugt -g lugt /job /job/runs /keys
USER lugt
WORKDIR /job

# Open MPI, because its 25 ranks fit in the 64 MB of /dev/shm that Docker gives; MPICH's need 135 MB.
ENV PATH=/opt/lugt/bin:$PATH \
    OMPI_MCA_btl_sm_segment_size=2097152 \
    PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
# `docker stop` then saves a checkpoint: mpirun passes this signal on, but on SIGTERM it kills the ranks.
STOPSIGNAL SIGUSR1
CMD ["mpirun", "-n", "25", "python", "-m", "lugt_mpi"]
