"""`crackwatch publish`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from crackwatch.cli.options import LINK_OPTIONS, add_options, settings_from
from crackwatch.errors import CrackwatchError

HELP = "send all of a stored survey's messages"


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("survey", metavar="DIR", type=Path)
    add_options(parser, LINK_OPTIONS)


def execute(arguments: Namespace) -> None:
    settings = settings_from(arguments, "mqtt")
    from crackwatch.link.client import Broker
    from crackwatch.link.outbox import device_of
    from crackwatch.link.publisher import Publisher

    if "device" not in settings.model_fields_set and (device := device_of(arguments.survey)):
        settings = settings.model_copy(update={"device": device})
    publisher = Publisher(arguments.survey, broker := Broker(str(settings.mqtt), settings.link), settings)
    if waiting := publisher.close():
        raise CrackwatchError(
            f"the broker {broker} {publisher.fault or 'does not answer'}; {waiting} messages are still on disk"
        )
    print(f"Sent {arguments.survey} as crackwatch/{settings.device}/.")
