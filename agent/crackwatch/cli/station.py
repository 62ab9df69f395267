"""`crackwatch station`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from crackwatch.cli.console import stop_on_signal
from crackwatch.cli.options import add_options, settings_from

HELP = "the ground station's web page; with a folder, to review it"


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("survey", nargs="?", metavar="DIR", type=Path, help="a survey to review")
    add_options(parser, {"--mqtt": ("URL", "use this broker instead of starting one")})
    parser.add_argument("--field", action="store_true", help="open page and broker to the network, with credentials")
    parser.add_argument("--port", type=int, default=8750, help="of the page (default: 8750)")
    parser.add_argument(
        "--broker-port", type=int, metavar="PORT", help="of its own broker (default: 1883, or 8883 with --field)"
    )
    parser.add_argument("--state", type=Path, metavar="DIR", help="for what it has heard, and its credentials")


def execute(arguments: Namespace) -> None:
    stop, settings = stop_on_signal(), settings_from(arguments)
    import platformdirs

    from crackwatch.ground.station.server import station
    from crackwatch.link.client import Broker

    usual_port = 8883 if arguments.field else 1883
    with station(
        arguments.state or platformdirs.user_state_path("crackwatch"),
        port=arguments.port,
        broker=Broker(settings.mqtt, settings.link) if settings.mqtt else None,
        broker_port=usual_port if arguments.broker_port is None else arguments.broker_port,
        field=arguments.field,
        folder=arguments.survey,
        settings=settings,
    ) as running:
        print(running.instructions(), flush=True)
        stop.wait()
