import click

from core.errors import NotFound
from spark.cli.base import HomeCommand, json_option
from spark.cli.options import acting_user, as_option
from spark.cli.output import print_json, print_table, say
from tables.loading.loads import describe_load, undo
from tables.models import Load
from tables.objects import data_object_named

SHOWN = ("id", "name", "arrived", "mode", "rows", "state")


@click.command(cls=HomeCommand)
@click.argument("data_object")
@click.option("--undo", "undone", type=int, metavar="ID", help="Undo this load.")
@click.option("--vault", default="", help="Needed only if several vaults hold that name.")
@as_option
@json_option
def loads(
    data_object: str, undone: int | None, vault: str, acting: str | None, as_json: bool
) -> None:
    """List the loads of the table DATA_OBJECT, latest arrival first, or undo one."""
    user = acting_user(acting)
    found = Load.objects.visible_to(user).filter(object=data_object_named(data_object, user, vault))
    if undone is not None:
        if not (load := found.filter(pk=undone).first()):
            raise NotFound(f"{data_object!r} has no load {undone}. Leave --undo out to list them.")
        undo(load)
        if as_json:
            print_json(describe_load(load))
        else:
            say(f"Undid the load of {load}.")
        return
    described = [describe_load(load) for load in found.order_by("-rank")]
    if as_json:
        print_json(described)
    else:
        rows = ([load[name] for name in SHOWN] for load in described)
        print_table([name.capitalize() for name in SHOWN], rows)


COMMANDS = [loads]
