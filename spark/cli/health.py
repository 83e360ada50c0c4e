import click

from monitoring.health.report import describe_health
from spark.cli.base import HomeCommand, json_option
from spark.cli.output import print_json, say


@click.command(cls=HomeCommand)
@json_option
def health(as_json: bool) -> None:
    """List what is wrong now. The exit status is 1 if anything is."""
    report = describe_health(None)
    if as_json:
        from monitoring.api.health import HealthSerializer

        print_json(HealthSerializer(report).data)
    elif report["ok"]:
        say("Nothing is wrong.")
    else:
        for alarm in report["alarms"]:
            say(f"{alarm['title']}. {alarm['detail']}")
    raise SystemExit(0 if report["ok"] else 1)


COMMANDS = [health]
