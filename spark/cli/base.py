from typing import Any

import click

from spark import startup


class HomeCommand(click.Command):
    """Makes the home once the arguments are known to be good, so that --help makes nothing."""

    def invoke(self, ctx: click.Context) -> Any:
        startup.start()
        return super().invoke(ctx)


class HomeGroup(click.Group):
    command_class = HomeCommand


json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON value.")
