"""`crackwatch build-engines`."""

from argparse import ArgumentParser, Namespace

from crackwatch.cli.options import MODEL_OPTIONS, add_options, settings_from

HELP = "build and check the TensorRT engines ahead of a flight"


def declare(parser: ArgumentParser) -> None:
    options = ("--detector", "--segmenter", "--areas", "--materials", "--backend")
    add_options(parser, {option: MODEL_OPTIONS[option] for option in options})


def execute(arguments: Namespace) -> None:
    settings = settings_from(arguments)
    from crackwatch.infer.inspector import Inspector

    print(f"The models are ready on {Inspector(settings).backend}.")
