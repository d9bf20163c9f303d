"""One package for both pip and colcon. colcon cannot read this metadata from pyproject.toml."""

from pathlib import Path

from setuptools import find_packages, setup

# With --symlink-install, colcon runs a link to this file from its build directory.
ROOT = Path(__file__).resolve().parent
SHARE_PATTERNS = ["package.xml", "launch/*.py", "config/**/*.*", "models/*.*", "resource/*.dsv"]
TORCH = ["torch>=2.5", "timm>=1.0.9", "safetensors>=0.4"]
# JetPack provides TensorRT and NVRTC. JetPack 6, whose kernel is 5.15-tegra, has CUDA 12.
CUDA = [
    "cuda-bindings>=12.8",
    "cuda-bindings<13; 'tegra' in platform_release and '5.15.' in platform_release",
    "nvidia-cuda-nvrtc>=13; platform_machine == 'x86_64'",
]


def list_data_files() -> list[tuple[str, list[str]]]:
    """Return the ament index marker and the files of share/rasod_ros, as setup() takes them."""
    paths = sorted(path for pattern in SHARE_PATTERNS for path in ROOT.glob(pattern))
    relative_paths = [path.relative_to(ROOT) for path in paths]
    return [
        ("share/ament_index/resource_index/packages", ["resource/rasod_ros"]),
        *((str("share/rasod_ros" / path.parent), [str(path)]) for path in relative_paths),
    ]


setup(
    name="rasod_ros",
    version="0.4.0",
    description="Real-time, reliability-aware RGB-thermal salient object detection for ROS 2",
    license="MIT",
    packages=find_packages(include=["rasod_ros*"]),
    package_data={"rasod_ros.evaluation.report": ["*.html"]},
    data_files=list_data_files(),
    python_requires=">=3.10",
    install_requires=(ROOT / "requirements.txt").read_text().split(),
    extras_require={
        "torch": TORCH,
        "train": [*TORCH, "accelerate>=1.0", "tensorboard>=2.14"],
        "cuda": CUDA,
        "tensorrt": [*CUDA, "tensorrt>=10.3; platform_machine == 'x86_64'"],
        "tensorrt-rtx": [*CUDA, "tensorrt-rtx==1.6.1.*"],
        "torch-tensorrt": [*CUDA, *TORCH, "torch-tensorrt>=2.8"],
        "torch-tensorrt-rtx": [*CUDA, *TORCH, "torch-tensorrt-rtx==2.14.*"],
        # Third-party wheels of ROS 2, for x86-64 Linux without a ROS installation.
        "ros": [
            "ros-jazzy-rclpy[fastrtps]==7.1.6",
            "ros-jazzy-sensor-msgs==5.3.6",
            "ros-jazzy-diagnostic-msgs==5.3.6",
        ],
        "test": [
            "pytest>=8",
            "pytest-xdist>=3",
            "setuptools>=70.1",
            "hypothesis>=6.100",
            "uv>=0.9.8",
            "packaging>=22",
            # The reference for the metrics. Its scikit-image has no wheel for Python 3.14.
            "pysodmetrics>=1.6; python_version < '3.14'",
        ],
        "lint": [
            "ruff==0.17.8",
            "mypy==2.5.0",
            "import-linter>=2.18",
            "types-PyYAML",
            "types-psutil",
            "types-tqdm",
        ],
    },
    entry_points={
        "console_scripts": [
            "rasod = rasod_ros.cli.main:main",
            "rasod_node = rasod_ros.ros.node.main:main",
            "rasod_example = rasod_ros.ros.example:main",
        ]
    },
)
