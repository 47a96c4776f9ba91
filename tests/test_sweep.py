import numpy as np
import pytest
from check_kills import outcome
from launching import PRODUCT, flags, kill, launch, mpirun, read_result, start, wait_for
from reference import random_data

SWEEP = flags(agents=6, samples=30, dim=3, method=["lu-gt", "extra"], topology=["ring", "star"], local_steps=[1, 3])


def outcomes(folder):
    return {path.parent.name: outcome(path.parent) for path in folder.rglob("result.json")}


@pytest.mark.launches
@pytest.mark.slow
def test_a_sweep_killed_midway_ends_with_the_same_results(here):
    command = [*mpirun(2), *PRODUCT, "sweep", *SWEEP, "--seed", "0,1,2", "--checkpoint-every", "1ms"]
    launch([*command, "--out", "whole"])
    process = start([*command, "--out", "killed"])
    wait_for(lambda: len(list(here.glob("killed/cells/*/result.json"))) >= 5)
    kill(process)
    kept = {path: path.read_bytes() for path in here.glob("killed/cells/*/result.json")}
    assert len(kept) < 18
    launch([*command, "--out", "killed"])
    assert outcomes(here / "killed") == outcomes(here / "whole")
    assert all(path.read_bytes() == content for path, content in kept.items())


def test_shards_cover_a_sweep_once(cli, here):
    cli("sweep", *SWEEP, "--out", "whole")
    for shard, cells in (("0/4", 2), ("1/4", 4), ("2/4", 5), ("3/4", 6)):
        cli("sweep", *SWEEP, "--shard", shard, "--out", "shards")
        assert len(outcomes(here / "shards")) == cells
    assert outcomes(here / "shards") == outcomes(here / "whole")


def test_the_same_sweep_finds_its_folder_and_resume_finishes_it(cli, here):
    assert "resume" in cli("sweep", *SWEEP, "--max-time", 0, code=75)
    (folder,) = (here / "runs").iterdir()
    cli("resume", folder)
    assert [read_result(cell)["status"] for cell in folder.glob("cells/*")] == ["converged"] * 6
    assert cli("sweep", *SWEEP).count("(kept)") == 6


def test_kept_cells_are_not_mixed_with_changed_data(cli):
    for seed, code in ((0, 0), (1, 2)):
        features, targets = random_data(1, rows=40, seed=seed)[0]
        np.savez("data.npz", A=features, b=targets)
        printed = cli("sweep", "--data", "data.npz", "--agents", 4, "--out", "sweep", code=code)
    assert "data changed" in printed


def test_unsuited_cells_are_noted_but_a_mistake_ends_the_sweep(cli):
    printed = cli(
        "sweep", "--agents", 6, "--topology", "hypercube,complete,ring", "--step-size", "theory,1e-4", "--rounds", 3
    )
    assert (printed.count("not run"), printed.count("max-rounds")) == (3, 3)
    assert "unknown weights" in cli("sweep", "--weights", "metropolos", code=2)
    assert "none of" in cli("sweep", "--method", "fedlin", code=2)


def test_folders_have_the_names_that_version_0_1_0_gave_them(cli, here):
    """Or a sweep that it began would lose its finished cells."""
    small = flags(agents=4, samples=20, dim=3, step_size=0.001, rounds=3, jit="off")
    command = ["sweep", *small, "--seed", "1,0", "--method", "lu-gt", "extra"]
    cli(*command, "--out", "runs/sweep-19a5c4c4")
    assert cli(*command).count("(kept)") == 4
    assert (here / "runs/sweep-19a5c4c4/cells/extra_grid_single_T1_0.001_seed1_e9c02de7").is_dir()


def test_a_changed_method_file_is_met_with_the_cure(cli, here):
    method = here / "own.py"
    for beta, words, code in ((1, [], 0), (2, [], 2), (2, ["--overwrite"], 0)):
        method.write_text(f"from lugt_mpi.methods import LUGT\nclass Own(LUGT):\n    beta = {beta}\n")
        printed = cli("sweep", "--method", "own.py:Own", "--agents", 4, "--rounds", 3, *words, code=code)
        assert ("--overwrite" in printed) == bool(code)
