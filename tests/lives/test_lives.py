from datetime import UTC, datetime
from unittest.mock import patch

import pytest
import time_machine

from tests.lives.life import Life

FIRST_DAY = datetime(2026, 3, 2, 6, tzinfo=UTC)


@pytest.mark.slow
@pytest.mark.django_db(transaction=True, reset_sequences=True)
def test_each_workflow_handles_each_email_once(seed, steps, dovecot, start_smtp, mended, tmp_path):
    # The life is the only worker, so the broker has nobody to wake.
    with time_machine.travel(FIRST_DAY, tick=False) as clock, patch("celery.Celery.send_task"):
        life = Life(seed, clock, dovecot, start_smtp(), tmp_path)
        try:
            life.play(steps)
        except Exception as error:
            again = f'To play it again: make lives ARGS="--seeds {seed} --steps {steps}"'
            error.add_note("\n".join([f"The life of seed {seed}:", *life.story, again]))
            raise
