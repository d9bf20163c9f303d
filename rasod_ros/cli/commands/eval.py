"""Score models or existing saliency maps on one or more sources, and report camera health."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from rasod_ros.cli import options, source_options


def add_arguments(parser: ArgumentParser) -> None:
    """Add the source, scoring, threshold, output and detector options to `parser`."""
    source_options.add_source_arguments(parser, multiple_sources=True, include_masks=True)
    parser.add_argument(
        "--predictions",
        type=Path,
        action="append",
        default=[],
        metavar="DIR",
        help="score these maps, and no model unless --model is given; repeat it to compare",
    )
    parser.add_argument(
        "--recorded", action="store_true", help="as --predictions, for a bag's /saliency topic"
    )
    parser.add_argument(
        "--saliency-topic", default="", metavar="TOPIC", help="as --recorded, for this topic"
    )
    parser.add_argument(
        "--compare",
        action="append",
        default=[],
        metavar="NAME=VALUE[,...]|FILE",
        help="also run with these parameters, or with this file as --params-file; repeatable",
    )
    options.add_degradation_arguments(
        parser, "also run under each of these, or `all`; combine faults with +:"
    )
    parser.add_argument(
        "--no-stretch", action="store_true", help="score maps without min-max normalization"
    )
    parser.add_argument(
        "--fail-under",
        action="append",
        default=[],
        metavar="[METRIC=]LIMIT",
        help="exit with 1 if any row is worse, as in 0.8 (the S-measure), mae=0.05 or rates.rgb=25",
    )
    parser.add_argument(
        "--allow-incomplete",
        action="store_true",
        help="let --fail-under pass on a corrupt bag, or on a dataset with unmatched files",
    )
    options.add_report_arguments(parser)
    parser.add_argument(
        "--report", type=Path, metavar="FILE", help="write a self-contained HTML report"
    )
    parser.add_argument("--fresh", action="store_true", help="ignore the cached results of bags")
    options.add_overwrite_argument(parser)
    options.add_detector_arguments(parser, multiple_models=True)


def run_command(args: Namespace) -> None:
    """Print and write the results, then raise `RasodError` if a source or a threshold failed."""
    from rasod_ros.cli.comparisons import load_compared_parameters
    from rasod_ros.cli.input_paths import iter_input_paths
    from rasod_ros.evaluation.workflow import EvaluationConfig, run_evaluation
    from rasod_ros.utils.output_paths import check_output_files

    has_existing_maps = args.predictions or args.recorded or args.saliency_topic
    config = EvaluationConfig(
        sources=source_options.parse_source_batch(args),
        model_parameters=load_compared_parameters(args, include_default=not has_existing_maps),
        prediction_directories=args.predictions,
        recorded=args.recorded,
        saliency_topic=args.saliency_topic,
        degradations=args.degrade,
        seed=args.seed,
        stretch=not args.no_stretch,
        thresholds=args.fail_under,
        json_path=args.json,
        markdown_path=args.markdown,
        report_path=args.report,
        use_cache=not args.fresh,
        allow_incomplete=args.allow_incomplete,
    )
    input_paths = iter_input_paths(args, *config.model_parameters.values())
    check_output_files(
        [args.json, args.markdown, args.report], input_paths, overwrite=args.overwrite
    )
    run_evaluation(config)
