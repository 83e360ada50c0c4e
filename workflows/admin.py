from core.admin import show
from workflows.models import (
    Effect,
    Firing,
    Handling,
    LogLine,
    Run,
    Schedule,
    SetAside,
    StepRun,
    TableChunk,
    Version,
    Workflow,
)

show(Workflow, "name", "state", "activated_at")
show(Version, "workflow", "number", "author", "created_at")
show(Schedule, "workflow", "timing", "due_at")
show(Run, "id", "name", "status", "trigger", "created_at", vault_path="vaults")
show(StepRun, "run", "path", "action", "status", "row_count", vault_path="run__vaults")
show(LogLine, "at", "step", "level", "message", vault_path="step__run__vaults")
show(TableChunk, "step", "start", vault_path="step__run__vaults")
show(Firing, "workflow", "event", "waiting")
show(Handling, "id", "workflow", "state", "cause", "run", vault_path="run__vaults")
show(Effect, "step", "part", vault_path="step__run__vaults")
show(SetAside, "title", "step", vault_path="step__run__vaults")
