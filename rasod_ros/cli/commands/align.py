"""Estimate the thermal-to-RGB alignment from a recording or from point correspondences."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from rasod_ros.cli import options, source_options


def add_arguments(parser: ArgumentParser) -> None:
    """Add the source, point file and output options to `parser`."""
    source_options.add_source_arguments(parser)
    parser.add_argument(
        "--out", type=Path, required=True, metavar="FILE", help="the YAML file to write"
    )
    parser.add_argument(
        "--picture",
        type=Path,
        metavar="FILE",
        help="a before-and-after preview image (default: --out with the suffix .png)",
    )
    parser.add_argument(
        "--points",
        type=Path,
        metavar="CSV",
        help="pairs under the header thermal_x,thermal_y,rgb_x,rgb_y; SOURCE is then optional",
    )
    parser.add_argument(
        "--params-file",
        type=Path,
        metavar="FILE",
        help="the node's parameter file, for the thermal crop and palette",
    )
    parser.add_argument(
        "--undistort", action="store_true", default=None, help="undistort with a bag's camera_info"
    )
    options.add_overwrite_argument(parser)


def run_command(args: Namespace) -> None:
    """Write the alignment file to `args.out`, and print a summary of the fit."""
    from msgspec.structs import replace

    from rasod_ros.cli.input_paths import iter_input_paths
    from rasod_ros.offline.registration import RegistrationConfig, run_registration

    parameters = options.load_node_parameters(args)
    config = RegistrationConfig(
        output_path=args.out,
        parameters=parameters,
        preview_path=args.picture,
        points_path=args.points,
        # The alignment file that a parameter file names is not read, and may be replaced.
        input_paths=iter_input_paths(args, replace(parameters, alignment="")),
        overwrite=args.overwrite,
    )
    uses_points_only = args.points and not source_options.has_source(args)
    source = None if uses_points_only else source_options.open_selected_source(args)
    print(run_registration(config, source))
