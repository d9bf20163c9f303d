import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from rasod_ros.utils.directories import lock_directory

torch = pytest.importorskip("torch")
pytest.importorskip("accelerate")

from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from rasod_ros import Detector
from tests.helpers.images import compute_iou

OVERRIDES = ("preprocessing.size=64", "batch=4", "epoch_size=16", "epochs=3", "precision=fp32")
OVERRIDES += ("retain=0", "check_alignment=false", "export=false")
CPU_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}


def make_arguments(dataset_path, output_directory, *overrides):
    options = [part for override in (*OVERRIDES, *overrides) for part in ("--set", override)]
    paths = ["--data", str(dataset_path), "--out", str(output_directory)]
    return ["train", "finetune", *paths, *options]


def start_process(arguments):
    command = [sys.executable, "-m", "rasod_ros", *arguments]
    environment = os.environ | CPU_ENVIRONMENT
    return subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True)


def wait_for_success(process):
    stderr = process.communicate(timeout=300)[1]
    assert process.returncode == 0, stderr
    return stderr


@pytest.fixture(scope="module")
def dataset_path(datasets_directory):
    return datasets_directory / "pairs"


@pytest.fixture(scope="module")
def training_runs(dataset_path, tmp_path_factory):
    """Return the directories of an uninterrupted run and a resumed run, and the latter's log."""
    complete_directory, resumed_directory = (
        tmp_path_factory.mktemp("complete"),
        tmp_path_factory.mktemp("resumed"),
    )
    complete_process = start_process(make_arguments(dataset_path, complete_directory))
    killed_process = start_process(
        [*make_arguments(dataset_path, resumed_directory), "--save-every", "0"]
    )
    while not (resumed_directory / "last.safetensors").exists() and killed_process.poll() is None:
        time.sleep(0.02)
    killed_process.kill()
    killed_process.communicate()
    resume_log = wait_for_success(start_process(make_arguments(dataset_path, resumed_directory)))
    wait_for_success(complete_process)
    return complete_directory, resumed_directory, resume_log


def test_a_resumed_run_produces_the_weights_of_an_uninterrupted_run(training_runs):
    complete_directory, resumed_directory, resume_log = training_runs
    assert "resuming" in resume_log
    torch.testing.assert_close(
        *(
            load_file(directory / "last.safetensors")
            for directory in (complete_directory, resumed_directory)
        )
    )
    assert not list(resumed_directory.glob(".*"))


def test_fine_tuning_preserves_accuracy_and_refits_the_calibration(training_runs, source_frame):
    path = training_runs[0] / "best.safetensors"
    detector = Detector(path, "torch", input_size=192)
    result = detector(source_frame.rgb, source_frame.thermal)
    assert compute_iou(result.saliency, source_frame.mask) > 0.5
    assert detector.info.get_calibration(64) not in (None, Detector().info.get_calibration(64))
    assert detector.info.calibrated_sizes == [64]


def test_tensorboard_receives_scalars_and_images(training_runs, dataset_path):
    events = EventAccumulator(str(training_runs[0])).Reload()
    assert [point.step for point in events.Scalars(f"s_measure/{dataset_path}")] == [4, 8, 12]
    assert events.Scalars("loss/streams") and events.Images("samples")


def test_a_run_with_another_recipe_is_not_overwritten(training_runs, dataset_path, run_cli):
    original_bytes = (training_runs[0] / "best.safetensors").read_bytes()
    process = run_cli(*make_arguments(dataset_path, training_runs[0], "seed=7"))
    assert process.returncode == 1 and "different seed" in process.stderr
    assert (training_runs[0] / "best.safetensors").read_bytes() == original_bytes


def test_checkpoints_without_a_state_file_are_not_overwritten(
    training_runs, dataset_path, run_cli, tmp_path
):
    directory = shutil.copytree(training_runs[0], tmp_path / "run")
    (directory / "state.pt").unlink()
    process = run_cli(*make_arguments(dataset_path, directory))
    assert process.returncode == 1 and "no state.pt to resume from" in process.stderr


def test_a_locked_or_corrupt_run_is_not_overwritten(training_runs, dataset_path, run_cli, tmp_path):
    directory = shutil.copytree(training_runs[0], tmp_path / "run")
    with lock_directory(directory):
        assert "in use" in run_cli(*make_arguments(dataset_path, directory)).stderr
    (directory / "state.pt").write_bytes(b"truncated")
    assert "state.pt is unreadable" in run_cli(*make_arguments(dataset_path, directory)).stderr


def test_a_run_does_not_resume_on_changed_data(training_runs, dataset_path, run_cli):
    new_paths = [
        Path(shutil.copy(next(directory.iterdir()), directory / "added.png"))
        for directory in dataset_path.iterdir()
    ]
    process = run_cli(*make_arguments(dataset_path, training_runs[0]))
    for path in new_paths:
        path.unlink()
    assert process.returncode == 1 and "other frames or masks" in process.stderr


def test_a_complete_run_reports_that_there_is_nothing_to_train(
    training_runs, dataset_path, run_cli, caplog
):
    process = run_cli(*make_arguments(dataset_path, training_runs[0]))
    assert process.returncode == 0 and "nothing to train" in process.stderr + caplog.text


def test_an_architecture_mismatch_error_lists_the_overrides(dataset_path, tmp_path, run_cli):
    overrides = ("network.width=48", "network.compact=false")
    process = run_cli(*make_arguments(dataset_path, tmp_path, *overrides))
    assert process.returncode == 1
    assert "add --set network.width=32 --set network.compact=true" in process.stderr


def test_distributed_ranks_load_different_samples_and_keep_equal_weights(dataset_path, tmp_path):
    launcher = ["torch.distributed.run", "--nproc-per-node", "2", "--master-addr", "127.0.0.1"]
    launcher += ["--master-port", str(20000 + os.getpid() % 10000)]
    worker = [Path(__file__).with_name("distributed_worker.py"), dataset_path, tmp_path]
    environment = os.environ | CPU_ENVIRONMENT | {"GLOO_SOCKET_IFNAME": "lo"}
    command = [sys.executable, "-m", *launcher, *worker, *OVERRIDES, "epochs=1"]
    subprocess.run(command, env=environment, check=True, timeout=300)
    rank0_state, rank1_state = (torch.load(tmp_path / f"rank{rank}.pt") for rank in range(2))
    assert len(rank0_state["rgb"]) == 2 and not torch.equal(rank0_state["rgb"], rank1_state["rgb"])
    assert rank0_state["update"].any() and torch.equal(rank0_state["update"], rank1_state["update"])
