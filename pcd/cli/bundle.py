"""Gather a config, its models and its fitted file in one folder, for a server with no internet."""

import argparse

from pcd.cli import loading


def add_arguments(parser: argparse.ArgumentParser) -> None:
    loading.add_config_arguments(parser)
    parser.add_argument("-o", "--output", metavar="DIR", required=True, help="a new folder")


def execute(args: argparse.Namespace) -> None:
    from pcd.bundle import bundle, check_target

    config = loading.read_config(args)
    check_target(args.output)
    print(bundle(loading.load_engine(config), args.config, args.output))
