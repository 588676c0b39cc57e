"""Having a model write prompts."""

from pathlib import Path
from typing import TYPE_CHECKING

from evalkit.api.arguments import PathLike
from evalkit.errors import InputError, Stopped
from evalkit.runs.folder import OutFolder
from evalkit.store import Store
from evalkit.study.spec import StudySpec
from evalkit.writing.sets import WritingRequest, WrittenSet, draft_sets, save_set

if TYPE_CHECKING:
    from evalkit.runner.planner import Plan


def write_prompts(request: WritingRequest, out: PathLike = ".", *, max_cost: float | None = None) -> list[WrittenSet]:
    """Files are saved only once every call is made, so that nobody edits half a set."""
    spec = StudySpec(name=f"prompts-{request.lang}", arms={"writer": request.model})
    with OutFolder(Path(out)).runner(spec, Path(), max_cost, ray=None) as runner:
        drafts = draft_sets(runner, request)
    kept = "Finished calls are kept, and running again continues."
    if isinstance(runner.stop, InputError):
        raise runner.stop
    if cause := runner.stop or next(iter(runner.failures.values()), None):
        raise Stopped(f"{cause.message.rstrip('.')}. {kept}", cause.server_said)
    return [save_set(name, written, request, Path(out)) for name, written in drafts.items()]


def plan_prompts(request: WritingRequest, out: PathLike) -> Plan:
    from evalkit.runner.planner import Planner

    folder = OutFolder(Path(out))
    planner = Planner(Store(folder.store), folder.workspace(Path(), offline=True))
    draft_sets(planner, request)
    return planner.plan({})
