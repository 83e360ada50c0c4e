"""Starts every workflow at once, and waits until the workers have run them."""

import time

from benchmarks.measuring import measured
from spark import startup


def main() -> None:
    from core.accounts.actor import Actor
    from workflows.models import UNFINISHED, Run, Workflow
    from workflows.runs.starting import start_by_hand

    with measured():
        for workflow in Workflow.objects.all():
            start_by_hand(workflow, {}, Actor.system())
        while Run.objects.filter(status__in=UNFINISHED).exists():
            time.sleep(0.05)


if __name__ == "__main__":
    startup.start()
    main()
