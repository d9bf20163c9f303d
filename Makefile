# Each target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin
X86 := $(filter x86_64,$(shell uname -m))
comma := ,
# A sourced ROS is used as it is; the PyPI wheels are only for machines without one.
ROS := $(if $(ROS_DISTRO),,ros)
DEV := $(if $(ROS),ros$(comma))$(if $(X86),torch-tensorrt-rtx$(comma))train,test,lint
# ROS's compiled modules, such as cv_bridge, load only under the NumPy that they were built for.
NUMPY = $(if $(ROS),,'numpy==$(shell $(PYTHON) -c "import numpy; print(numpy.__version__[0])").*')

unexport _ROS_WHEELS_BOOTSTRAP_COMPLETE

.PHONY: ros demo test lint parameters gpu-check bundle

demo: .venv/demo.ok
	$(BIN)/rasod demo

test: .venv/dev.ok
	PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 $(BIN)/python -m pytest -p xdist -n 2 --dist loadgroup $(ARGS)

lint: .venv/dev.ok
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

# Run after changing rasod_ros/parameters.py. The launch arguments follow the generated file.
parameters: .venv/demo.ok
	$(BIN)/python tools/generate_parameter_files.py

# GPU=tensorrt, for example, tests another TensorRT than the one that `make test` installs.
gpu-check: .venv/dev.ok
	$(BIN)/python -m pip install --quiet --editable '.[$(or $(GPU),cuda)]' $(NUMPY)
	RASOD_GPU_CHECK=1 $(MAKE) test ARGS='-n 0 tests/runtime/test_on_gpu.py tests/runtime/cuda_cases.py'
	$(BIN)/rasod bench

# An offline bundle in dist/bundle; ARGS=--help lists the options.
bundle: .venv/bundle.ok
	$(BIN)/python -m tools.bundle.build dist/bundle $(ARGS)

# colcon writes its own interpreter into the node's executable, so it runs from the venv.
# colcon-metadata reads colcon.pkg, whose hook adds `rasod` to PATH.
ros:
	$(if $(ROS),$(error source ROS first, for example: . /opt/ros/jazzy/setup.bash))
	$(PYTHON) -m venv --system-site-packages ros2_ws/venv
	ros2_ws/venv/bin/python -m pip install --quiet --requirement requirements.txt colcon-metadata $(NUMPY) $(PIP)
	cd ros2_ws && venv/bin/python -m colcon build $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(if $(ROS),,--system-site-packages) .venv

.venv/bundle.ok: | $(BIN)/python
	$(BIN)/python -m pip install --quiet 'uv>=0.9.8' 'packaging>=22'
	touch $@

.venv/demo.ok: setup.py requirements.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.$(if $(ROS),[ros])' $(NUMPY)
	touch $@

.venv/dev.ok: setup.py requirements.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$(DEV)]' $(NUMPY)
	touch $@ .venv/demo.ok
