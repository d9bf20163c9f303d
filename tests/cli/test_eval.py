import json
import re
import shutil

import numpy as np
import pytest

from rasod_ros.utils.resources import get_resource_path
from tests.helpers.bags import (
    EPOCH_SECONDS,
    MASK_TOPIC,
    SCENE,
    get_storage_path,
    make_scene_messages,
    write_bag,
)
from tests.helpers.images import write_dataset, write_image
from tests.helpers.messages import make_image_message

SMALL_INPUT = ("--input-size", 64)
METRIC_KEYS = {
    *("s_measure", "f_mean", "f_adaptive", "f_max", "f_weighted", "e_mean", "e_adaptive", "mae")
}
FRAMES = [SCENE[20], SCENE[200]]


@pytest.fixture
def run_eval(run_cli, tmp_path):
    """Return a function that runs `rasod eval` and returns its JSON, plus `console_output`."""

    def run_and_parse(*arguments, expected_status=0):
        json_path = tmp_path / "scores.json"
        process = run_cli("eval", *arguments, "--json", json_path, "--overwrite")
        assert process.returncode == expected_status, process.stderr
        console_output = process.stdout + process.stderr
        return json.loads(json_path.read_text()) | {"console_output": console_output}

    return run_and_parse


@pytest.fixture
def exact_map_arguments(tmp_path):
    """Return the arguments that score a dataset against maps equal to its masks."""
    root = write_dataset(tmp_path / "yard", FRAMES)
    return root, "--predictions", shutil.copytree(root / "GT", tmp_path / "maps")


def test_model_metrics_match_its_saved_maps(run_cli, run_eval, dataset_directory, tmp_path):
    model_report = run_eval(dataset_directory)
    assert (set(model_report["metrics"]), model_report["frames"]) == (METRIC_KEYS, 4)
    assert model_report["metrics"]["s_measure"] > 0.7
    assert "published protocol" in model_report["console_output"]
    run_cli("predict", dataset_directory, "--out", tmp_path / "out")
    map_report = run_eval(dataset_directory, "--predictions", tmp_path / "out")
    assert map_report["metrics"] == pytest.approx(model_report["metrics"], abs=0.005)


def test_json_has_the_documented_keys(run_eval, tmp_path):
    bag_path = write_bag(tmp_path / "run", make_scene_messages(4, mask_indices=(1,)))
    clean_result, degraded_result = run_eval(bag_path, "--degrade", "no-rgb", *SMALL_INPUT)[
        "results"
    ]
    assert set(clean_result) == {
        *("set", "model", "condition", "frames", "scored_frames", "metrics", "reliability"),
        *("mean_u", "alarms", "uncertainty_auroc", "target_share", "latency_ms", "seconds"),
        *("rates", "skew_ms", "flicker", "outages", "topics", "notes", "calibrated"),
    }
    assert "reliability_auroc" not in degraded_result
    outage = next(outage for outage in degraded_result["outages"] if outage["camera"] == "rgb")
    assert (set(outage), outage["kind"]) == ({"camera", "kind", "start", "end", "cause"}, "lost")


def test_uncalibrated_input_size_fails_a_reliability_threshold(run_eval, tmp_path):
    arguments = write_dataset(tmp_path / "yard", FRAMES[:1]), "--fail-under", "reliability.rgb=0.5"
    assert run_eval(*arguments)["calibrated"] is True
    report = run_eval(*arguments, *SMALL_INPUT, expected_status=1)
    assert report["calibrated"] is False
    assert "was not measured (the model is not calibrated" in report["console_output"]


def test_degrade_all_reports_each_condition_and_their_mean(run_eval, tmp_path):
    report = run_eval(write_dataset(tmp_path / "yard", FRAMES), "--degrade", "all")
    results = {result["condition"]: result for result in report["results"]}
    degradations = ("low-light", "noise", "blur", "contrast", "hot-block")
    expected_mean = np.mean([results[name]["metrics"]["f_mean"] for name in degradations])
    assert results["mean of the five"]["metrics"]["f_mean"] == pytest.approx(expected_mean)
    assert results["low-light"]["mean_u"]["rgb"] > results["clean"]["mean_u"]["rgb"]
    assert results["no-thermal"]["reliability"]["thermal"] == 0
    assert results["low-light"]["reliability_auroc"] > 0.5
    assert len(results) == 9


def test_multiple_datasets_and_models_share_one_table(run_eval, tmp_path):
    paired_dataset = write_dataset(tmp_path / "a|b", FRAMES)
    rgb_dataset = write_dataset(
        tmp_path / "plain", FRAMES[:1], ("images", None, "ground_truth_mask")
    )
    model_path = shutil.copy(get_resource_path("models/lite.onnx"), tmp_path / "other.onnx")
    options = ("--model", "default", "--model", model_path, "--markdown", tmp_path / "table.md")
    report = run_eval(paired_dataset, rgb_dataset, *options, *SMALL_INPUT)
    assert [(result["set"], result["model"], result["frames"]) for result in report["results"]] == [
        (source_name, model_name, frame_count)
        for source_name, frame_count in (("a|b", 2), ("plain", 1))
        for model_name in ("default", str(model_path))
    ]
    s_measure = f"{report['results'][0]['metrics']['s_measure']:.3f}"
    assert f"| a\\|b | default | clean | 2 | {s_measure} |" in (tmp_path / "table.md").read_text()
    assert s_measure in report["console_output"]


def test_predictions_need_only_masks_and_a_missing_map_is_an_error(
    run_cli, run_eval, exact_map_arguments
):
    dataset_root, _, map_directory = exact_map_arguments
    for camera_directory in ("RGB", "T"):
        shutil.rmtree(dataset_root / camera_directory)
    assert run_eval(*exact_map_arguments)["metrics"]["mae"] == 0
    (map_directory / f"{FRAMES[1].stem}.png").unlink()
    stderr = run_cli("eval", *exact_map_arguments).stderr
    assert f"no map for 1 of the 2 masks of yard, such as {FRAMES[1].stem}" in stderr


@pytest.mark.parametrize(
    ("threshold", "error_pattern"),
    [
        ("0.99", ""),
        ("mae=0.01", ""),
        ("f_weighted = 1.5", "f_weighted of .* is 1.0000, under 1.5"),
        ("mae=-1", "is 0.0000, over -1"),
        ("rates.rgb=25", "was not measured"),
        ("target_share=0.5", "was not measured"),
        ("smeasure=0.5", "did you mean 's_measure'"),
        ("0,8", "has no limit"),
        ("nan", "has no limit"),
    ],
)
def test_fail_under_sets_the_exit_status(run_cli, exact_map_arguments, threshold, error_pattern):
    process = run_cli("eval", *exact_map_arguments, "--fail-under", threshold)
    assert process.returncode == bool(error_pattern)
    assert re.search(error_pattern, process.stderr)


@pytest.mark.parametrize("option", ["--json", "--markdown", "--report"])
def test_existing_file_is_not_overwritten(run_cli, exact_map_arguments, tmp_path, option):
    existing_path = tmp_path / "existing"
    existing_path.write_text("original")
    assert "--overwrite" in run_cli("eval", *exact_map_arguments, option, existing_path).stderr
    assert existing_path.read_text() == "original"


def test_converted_bag_has_the_metrics_of_its_dataset(run_cli, run_eval, tmp_path):
    dataset_root, bag_path = write_dataset(tmp_path / "yard", FRAMES), tmp_path / "bag"
    assert run_cli("convert", dataset_root, "--out", bag_path).returncode == 0
    expected = run_eval(dataset_root, *SMALL_INPUT)["metrics"]
    assert run_eval(bag_path, *SMALL_INPUT)["metrics"] == expected


def test_recorded_topic_is_scored(run_eval, tmp_path):
    messages = [
        entry for entry in make_scene_messages(6, mask_indices=(1, 4)) if entry[0] == MASK_TOPIC
    ]
    for index in (0, 1, 2, 4, 5):
        stamp_seconds, saliency = EPOCH_SECONDS + index / 30, SCENE[2 * index].mask * np.uint8(255)
        message = make_image_message(saliency, stamp_seconds=stamp_seconds)
        messages.append(("/bot/saliency", stamp_seconds + 0.05, message))
    report = run_eval(write_bag(tmp_path / "run", messages), "--recorded")
    assert (report["model"], report["frames"]) == ("recorded /bot/saliency", 5)
    assert (report["scored_frames"], report["metrics"]["mae"]) == (2, 0)
    assert report["latency_ms"]["p50"] == 50
    assert report["flicker"] > 0


def test_settings_are_compared_even_if_they_form_other_pairs(run_cli, run_eval, tmp_path):
    bag_path = write_bag(tmp_path / "run", make_scene_messages(20, rate_hz=10))
    parameters_path, report_path = tmp_path / "late.yaml", tmp_path / "report.html"
    parameters_path.write_text(
        "/**: {ros__parameters: {thermal_offset: 0.5, min_object_area: 1.0}}"
    )
    options = ("--compare", "min_object_area=1", "--compare", parameters_path, *SMALL_INPUT)
    results = run_eval(bag_path, *options, "--report", report_path)["results"]
    assert results[1]["model"] == "default with min_object_area=1"
    assert [result["target_share"] > 0 for result in results] == [True, False, False]
    assert "No object was found" in report_path.read_text()
    assert "mask_threshold" in run_cli("eval", bag_path, "--compare", "mask_treshold=0.3").stderr


def test_predicted_files_and_bag_have_the_metrics_of_the_model(run_cli, run_eval, tmp_path):
    bag_path = write_bag(tmp_path / "run", make_scene_messages(4, mask_indices=(1, 3)))
    output_directory, mask_directory = tmp_path / "out", tmp_path / "masks"
    run_cli("predict", bag_path, "--out", output_directory, "--bag", *SMALL_INPUT)
    options = ("--predictions", output_directory, "--model", "default", "--no-stretch")
    file_result, model_result = run_eval(bag_path, *options, *SMALL_INPUT)["results"]
    for index in (1, 3):
        mask = SCENE[2 * index].mask * np.uint8(255)
        write_image(mask_directory / f"{EPOCH_SECONDS + index / 30:.6f}.png", mask)
    bag_result = run_eval(
        output_directory / "bag", "--recorded", "--masks", mask_directory, "--no-stretch"
    )
    assert file_result["metrics"] == bag_result["metrics"] == model_result["metrics"]
    assert bag_result["reliability"] == pytest.approx(model_result["reliability"], abs=1e-3)


def test_batch_continues_after_invalid_bag_and_caches_unchanged_bags(run_eval, tmp_path, caplog):
    intact_bag, truncated_bag = (
        write_bag(tmp_path / name, make_scene_messages(6)) for name in ("intact", "modified")
    )
    invalid_bag = tmp_path / "invalid.mcap"
    invalid_bag.write_text("not a bag")
    arguments = (intact_bag, truncated_bag, "--report", tmp_path / "report.html", *SMALL_INPUT)
    first_report = run_eval(invalid_bag, *arguments, expected_status=1)
    assert [result["frames"] for result in first_report["results"]] == [6, 6]
    assert "invalid" in first_report["failures"]

    storage_path = get_storage_path(truncated_bag)
    storage_path.write_bytes(storage_path.read_bytes()[:250_000])
    intact_result, truncated_result = run_eval(*arguments)["results"]
    assert intact_result == first_report["results"][0]
    assert "intact was evaluated before" in caplog.text
    assert "modified was evaluated before" not in caplog.text
    assert truncated_result["frames"] == 3
    assert "truncated" in truncated_result["notes"][0]
    html = (tmp_path / "report.html").read_text()
    assert (html.count("<svg"), html.count('<svg class="targets"')) == (6, 2)


def test_bags_from_real_recorders_are_evaluated(run_eval, reference_directory):
    report = run_eval(*sorted((reference_directory / "data/bags").iterdir()), *SMALL_INPUT)
    assert [result["frames"] for result in report["results"]] == [3, 1, 1]
