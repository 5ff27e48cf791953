"""`mxfleet demo`."""

import os
import sys
from importlib.util import find_spec
from typing import Annotated

import typer

from mxfleet.cli.options import FAILURE, fail

NO_SYNAPSE = """The demo needs Synapse, which comes with the `demo` extra. Install mxfleet again \
from where you got it, with that extra:
  pip install '.[demo]'                       in a clone, or just run cmd/demo there
  pip install 'mxfleet[demo] @ git+URL'       from git
  pip install 'mxfleet-VERSION.whl[demo]'     from a wheel"""


def demo(
    model: Annotated[
        str | None,
        typer.Option(
            metavar="PROVIDER:NAME",
            help="A model for the agents. It reads ANTHROPIC_API_KEY, OPENAI_API_KEY or "
            "OLLAMA_HOST.",
        ),
    ] = None,
) -> None:
    """Chat with three agents, on a homeserver and an SSH host that run on this machine.

    Nothing is kept afterwards. Piped lines are sent as chat, and it exits after their answers.

    Example: mxfleet demo --model ollama:qwen2.5:7b
    """
    from mxfleet.demo.model import Unusable, choose_model

    choice = None if model is None else choose_model(model, os.environ)
    if isinstance(choice, Unusable):
        fail(choice.why)
    if not find_spec("synapse"):
        fail(NO_SYNAPSE, FAILURE)

    import asyncio
    import warnings

    warnings.filterwarnings("ignore", module="asyncssh")  # About ciphers that we do not use.

    from mxfleet.demo import DemoError
    from mxfleet.demo.run import run_demo

    try:
        status = asyncio.run(run_demo(choice))
    except DemoError as error:
        fail(str(error), FAILURE)
    if status:  # Standard output may be gone, and Python would complain as it flushes.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    raise typer.Exit(status)
