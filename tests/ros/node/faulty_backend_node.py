"""The node with a backend whose faults are selected by keywords in the file $FAULTS_PATH.

`raise`, `nan` and `slow` affect each inference. `build` blocks loading like a first TensorRT build,
and `fallback` reports the CPU fallback that `auto` selects on an unusable GPU.
"""

import os
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from rasod_ros.ros.node.main import main
from rasod_ros.runtime.backends.openvino import OpenVinoBackend
from rasod_ros.runtime.detector import Detector

FAULTS_PATH = Path(os.environ["FAULTS_PATH"])
run_backend, load_detector = OpenVinoBackend.__call__, Detector.from_parameters


def run_backend_with_faults(backend, *arguments, **options):
    faults = FAULTS_PATH.read_text()
    if "raise" in faults:
        raise RuntimeError("device disconnected")
    time.sleep(0.1 if "slow" in faults else 0)
    output = run_backend(backend, *arguments, **options)
    return output._replace(logits=output.logits * np.nan) if "nan" in faults else output


def load_detector_with_faults(parameters, *, before_build=None):
    if before_build and "build" in FAULTS_PATH.read_text():
        before_build()
        while "build" in FAULTS_PATH.read_text():
            time.sleep(0.05)
    detector = load_detector(parameters)
    if "fallback" in FAULTS_PATH.read_text():
        detector.selection = replace(
            detector.selection, reason="tensorrt: no driver", fell_back=True
        )
    return detector


OpenVinoBackend.__call__ = run_backend_with_faults
Detector.from_parameters = load_detector_with_faults
sys.exit(main())
