"""The `taylorpg` command."""

import io
import sys

import click

from taylorpg.cli import agents, research
from taylorpg.system.cache import keep_compiled_code
from taylorpg.system.processes import collect_garbage_rarely


@click.group(
    commands=[
        agents.train,
        agents.resume,
        agents.evaluate,
        agents.compare,
        agents.export,
        research.study,
        research.report,
        research.horizon,
        research.theory,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="taylorpg")
def main() -> None:
    """Reinforcement learning with Taylor-expanded discounts."""
    collect_garbage_rarely()
    keep_compiled_code()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Not every console's encoding has a γ.
        sys.stdout.reconfigure(errors="replace")
