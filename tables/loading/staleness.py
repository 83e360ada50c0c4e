from django.db.models import Exists, OuterRef

from tables.models import Load
from workflows.models import StepRun


def was_superseded(step: StepRun) -> bool:
    """Whether a later arrival, loaded since, may have superseded rows that this step passed on."""
    later = Load.objects.in_force().exclude(mode="append")
    later = later.filter(
        object=OuterRef("object"), rank__gt=OuterRef("rank"), loaded_at__gt=step.finished_at
    )
    return Load.objects.filter(Exists(later), run__in=step.run.passes).exists()
