"""Loop a source through the node with random camera faults, and check that it remains stable."""

from argparse import ArgumentParser, Namespace

from rasod_ros.cli import options, source_options
from rasod_ros.errors import RasodError


def add_arguments(parser: ArgumentParser) -> None:
    """Add the source, duration, rate, seed and detector options to `parser`."""
    source_options.add_source_arguments(parser)
    parser.add_argument(
        "--minutes", type=options.parse_positive_float, default=30, help="default: %(default)s"
    )
    parser.add_argument(
        "--rate",
        type=options.parse_positive_float,
        default=30,
        metavar="HZ",
        help="default: %(default)s",
    )
    parser.add_argument("--seed", type=int, default=0, help="the random seed of the fault schedule")
    options.add_detector_arguments(parser)


def run_command(args: Namespace) -> None:
    """Print the summary of the soak test, then raise `RasodError` if a criterion failed."""
    from rasod_ros.ros.tools.workflows import SoakTestConfig, run_soak_test

    config = SoakTestConfig(duration_seconds=60 * args.minutes, rate_hz=args.rate, seed=args.seed)
    parameters = options.load_node_parameters(args)
    source = source_options.open_source_or_synthetic_scene(args, inject_failures=False)
    report = run_soak_test(source, parameters, config)
    print(report.summary)
    if report.failures:
        raise RasodError(f"the soak failed: {'; '.join(report.failures)}")
    print("Passed.")
