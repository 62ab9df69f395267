"""`crackwatch asyncapi`."""

import sys
from argparse import ArgumentParser, Namespace

HELP = "print the description of the MQTT topics"


def declare(parser: ArgumentParser) -> None:
    """It has no options."""


def execute(_arguments: Namespace) -> None:
    import yaml

    from crackwatch.link.asyncapi import description

    yaml.safe_dump(description(), sys.stdout, sort_keys=False, default_flow_style=None, width=120)
