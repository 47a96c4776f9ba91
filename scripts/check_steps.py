"""Compare the searched step with the best on a fine grid, over seeded cases.

python scripts/check_steps.py --cases 200 --seed 1 [LIBSVM files of two classes, to draw from too]
"""

import os

os.environ.setdefault("OMP_NUM_THREADS", "1")

import argparse
from contextlib import suppress
from multiprocessing import Pool
from unittest import mock

import numpy as np

from lugt_mpi import solve
from lugt_mpi.tuning import tuner

FINE = 1.04
METHODS = ["lu-gt", "lu-gt", "k-gt", "led", "scaffnew", "extra", "diging", "exact-diffusion", "push-pull"]
GRAPHS = ["ring", "grid", "star", "complete", "erdos-renyi", "exponential"]
KINDS = ["least squares", "correlated", "uneven agents", "scaled", "logistic", "separable", "sparse", "softmax"]
AGENTS = (6, 9, 12, 20)
MOST_ROUNDS = 30_000  # a case that needs more would take too long to grid


def made_up(kind, agents, random):
    dim = int(random.choice([5, 12, 20, 40, 80]))
    rows = agents * int(random.choice([10, 30, 60]))
    features, truth = random.standard_normal((rows, dim)), random.standard_normal(dim)
    if kind == "correlated":
        features = features * np.logspace(0, -1.2, dim) @ np.linalg.qr(random.standard_normal((dim, dim)))[0]
    if kind == "sparse":
        features = (random.random((rows, dim)) < random.uniform(0.02, 0.4, dim)).astype(float)
    if kind == "uneven agents":
        features *= np.repeat(np.logspace(0, 0.7, agents), rows // agents)[:, None]
    scores = features @ truth
    noisy = scores - np.median(scores) + scores.std() * random.standard_normal(rows)
    if kind == "scaled":
        features *= 10 ** random.uniform(-1, 4, dim)
    if kind == "softmax":
        return (features, np.digitize(noisy, np.quantile(noisy, [1 / 3, 2 / 3]))), "softmax"
    if kind in ("logistic", "separable", "sparse"):
        return (features, (scores if kind == "separable" else noisy) > 0), "logistic"
    if kind == "uneven agents":
        return list(zip(np.split(features, agents), np.split(noisy, agents), strict=True)), "least-squares"
    return (features, noisy), "least-squares"


def draw(seed, number, files, sizes=AGENTS):
    random = np.random.default_rng([seed, number])
    agents, kind, method = int(random.choice(sizes)), random.choice(KINDS + files), random.choice(METHODS)
    data, problem = (kind, "logistic") if kind in files else made_up(kind, agents, random)
    options = {
        "problem": problem,
        "agents": agents,
        "method": str(method),
        "topology": str(random.choice(GRAPHS)),
        "regularizer": str(random.choice(["l2", "l2", "nonconvex"])),
        "rho": float(random.choice([1e-1, 1e-2, 1e-3])),
    }
    if method in ("lu-gt", "k-gt", "led", "scaffnew"):
        options["local_steps"] = int(random.choice([1, 2, 5, 10]))
    if kind != "uneven agents":
        options["partition"] = str(random.choice(["iid", "sorted"]))
    return os.path.basename(kind), str(data) if kind in files else data, options


def best_on_a_grid(data, options, auto):
    """Far steps first, then fine ones outwards from the best, until four in a row are no better."""
    options = {**options, "precondition": auto.record["precondition"]}
    best = auto.rounds_to_tol or MOST_ROUNDS, auto.step_size

    def tried(step):
        nonlocal best
        rounds = solve(data, step_size=step, rounds=best[0], **options).rounds_to_tol
        best, earlier = min(best, (rounds or np.inf, step)), best
        return best[0] < earlier[0]

    for factor in (4, 2, 1.4, 0.7, 0.5, 0.25):
        tried(auto.step_size * factor)
    for ratio in (FINE, 1 / FINE):
        step, misses = best[1], 0
        while misses < 4:
            step *= ratio
            misses = 0 if tried(step) else misses + 1
    return best


def compare(job):
    kind, data, options = draw(*job)
    first = solve(data, rounds=MOST_ROUNDS, **options)
    auto = first if first.converged or (first.record["tuning"]["expected_rounds"] or np.inf) > MOST_ROUNDS else None
    auto = auto or solve(data, **options)  # a budget would keep a swinging step to the end
    rounds, step = best_on_a_grid(data, options, auto)
    if rounds >= MOST_ROUNDS:
        return None
    ratio, tuning = (auto.rounds_to_tol or np.inf) / max(1, rounds), auto.record["tuning"]
    shown = " ".join(map(str, options.values()))
    print(
        f"{ratio:5.2f}  #{job[1]} {kind}, m = {auto.record['problem']['dim']}, {shown}: {auto.rounds_to_tol} rounds at "
        f"{auto.step_size:g} ({tuning['expected_rounds'] or 0:.0f} expected, {len(tuning['abandoned'])} cuts, "
        f"search {tuning['seconds']:.2f} s{' on a miniature' * tuning['on_miniature']}), {rounds} at {step:.3g}",
        flush=True,
    )
    return ratio


class NoMiniature(Exception):
    pass


def compare_if_on_a_miniature(job):
    """Leaves the other cases before all their agents race."""
    search = tuner._search_miniature

    def search_or_leave(*arguments):
        if found := search(*arguments):
            return found
        raise NoMiniature

    with mock.patch.object(tuner, "_search_miniature", search_or_leave), suppress(NoMiniature):
        return compare(job)
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*")
    parser.add_argument("--cases", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", type=int, nargs="*", help="numbers of cases")
    parser.add_argument("--agents", type=int, nargs="+", default=AGENTS, help="the numbers to draw from")
    parser.add_argument("--miniatures", action="store_true", help="only the cases that race on a miniature")
    given = parser.parse_args()
    jobs = [(given.seed, number, given.files, given.agents) for number in given.only or range(given.cases)]
    check = compare_if_on_a_miniature if given.miniatures else compare
    with Pool() as pool:
        ratios = np.array([ratio for ratio in pool.imap_unordered(check, jobs) if ratio is not None])
    print(
        f"{len(ratios)} cases converge within {MOST_ROUNDS:,} rounds at some step. Rounds over the best: median "
        f"{np.median(ratios):.3f}, {np.mean(ratios <= 1.15):.1%} within 1.15, worst {ratios.max():.2f}"
    )


if __name__ == "__main__":
    main()
