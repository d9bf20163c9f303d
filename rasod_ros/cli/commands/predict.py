"""Write saliency and uncertainty maps, and tables of frames and objects, for each source."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from rasod_ros.cli import options, source_options


def add_arguments(parser: ArgumentParser) -> None:
    """Add the source, output, degradation and detector options to `parser`."""
    source_options.add_source_arguments(parser, multiple_sources=True)
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="the output directory; with several sources, each has a subdirectory",
    )
    parser.add_argument("--video", action="store_true", help="also write DIR/annotated.mp4")
    parser.add_argument("--bag", action="store_true", help="also write DIR/bag, for Foxglove")
    parser.add_argument(
        "--bag-topic",
        action="append",
        metavar="PATTERN",
        help="write the bag with these topics, such as 'saliency/*' or default; repeatable",
    )
    options.add_degradation_arguments(parser, "inject these together:")
    options.add_overwrite_argument(parser)
    options.add_detector_arguments(parser)


def run_command(args: Namespace) -> None:
    """Write the predictions under `args.out`, then raise `RasodError` if any source failed."""
    from rasod_ros.cli.input_paths import iter_input_paths
    from rasod_ros.offline.bag_topics import select_bag_topics
    from rasod_ros.offline.prediction import PredictionConfig, run_prediction

    parameters = options.load_node_parameters(args)
    topic_patterns = args.bag_topic or (["default"] if args.bag else [])
    config = PredictionConfig(
        sources=source_options.parse_source_batch(args),
        parameters=parameters,
        output_directory=args.out,
        input_paths=list(iter_input_paths(args, parameters)),
        degradations=args.degrade,
        seed=args.seed,
        write_video=args.video,
        bag_topics=sorted(select_bag_topics(topic_patterns, parameters)),
        overwrite=args.overwrite,
    )
    run_prediction(config)
