"""Plain PyTorch on an MNIST file, alone or under DistributedDataParallel. Rank 0 prints its figures as JSON."""

import argparse
import json
import os
import runpy
import time
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import cross_entropy

MODELS = runpy.run_path(str(Path(__file__).parents[2] / "examples/digit_images.py"))


def accuracy(module, images, labels):
    with torch.no_grad():
        guesses = torch.cat([module(some[:, None].float()).argmax(1) for some in images.split(32)])
    return float((guesses == labels).double().mean())


def train(arguments, rank, ranks):
    arrays = {name: torch.from_numpy(values) for name, values in np.load(arguments.data).items()}
    images, labels = arrays["x_train"][rank::ranks], arrays["y_train"][rank::ranks].long()
    torch.manual_seed(0)
    module = MODELS[arguments.model]()
    trained = torch.nn.parallel.DistributedDataParallel(module) if ranks > 1 else module
    optimizer = torch.optim.SGD(module.parameters(), arguments.step, arguments.momentum)
    seconds, reached, batches = [], None, []
    while len(seconds) < arguments.steps:
        batches = batches or list(torch.randperm(len(images)).split(arguments.batch_size)[:-1])
        began, rows = time.perf_counter(), batches.pop()
        optimizer.zero_grad()
        cross_entropy(trained(images[rows, None].float()), labels[rows]).backward()
        optimizer.step()
        seconds.append(time.perf_counter() - began)
        if arguments.accuracy and len(seconds) % arguments.test_every == 0:  # off the clock, as lugt-mpi's monitor is
            if (reached := accuracy(module, arrays["x_test"], arrays["y_test"])) >= arguments.accuracy:
                break
            torch.distributed.barrier()
    peak = 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    return {"seconds": seconds, "accuracy": reached, "peak_memory": peak}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--model", default="large")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--step", type=float, default=0.05)
    parser.add_argument("--momentum", type=float, default=0.0)
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--accuracy", type=float, help="with several ranks, stop once this is reached")
    parser.add_argument("--test-every", type=int, default=5)
    parser.add_argument("--meeting", type=Path, help="under mpirun, a new file that all ranks see")
    arguments = parser.parse_args()
    rank = int(os.environ.get("PMI_RANK", os.environ.get("OMPI_COMM_WORLD_RANK", 0)))
    ranks = int(os.environ.get("PMI_SIZE", os.environ.get("OMPI_COMM_WORLD_SIZE", 1)))
    if ranks > 1:
        torch.distributed.init_process_group("gloo", arguments.meeting.resolve().as_uri(), rank=rank, world_size=ranks)
    figures = train(arguments, rank, ranks)
    if ranks > 1:
        torch.distributed.barrier()
    if rank == 0:
        print(json.dumps(figures), flush=True)
    os._exit(0)  # gloo's threads outlive their group, and abort if they free a tensor while Python shuts down
