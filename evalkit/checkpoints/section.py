"""The checkpoints' sentences, table and plot."""

from collections.abc import Callable, Iterator

from evalkit.checkpoints.figures import SLIP, CheckpointFigures, Point
from evalkit.checkpoints.record import FAULTS
from evalkit.errors import some
from evalkit.render.curves import Panel, curves
from evalkit.render.markdown import Table
from evalkit.render.numbers import NONE, count, plural
from evalkit.stats.intervals import Estimate


def better_or_worse(change: Estimate) -> str:
    """For a share by which a loss rose."""
    if change.mean is None:
        return NONE
    if abs(change.mean) < 0.005:
        return "the same"
    return f"{abs(change.mean):.0%} {'worse' if change.mean > 0 else 'better'}"


def choice(figures: CheckpointFigures, to_author: bool) -> str:
    if not (best := figures.best):
        return "No checkpoint can be named, since none has results."
    if not to_author:
        count_in_words = plural(len(figures.steps.keys() - {figures.base}), "checkpoint")
        return f"{best} was chosen from {count_in_words}, on other prompts than those below."
    if figures.overtaken:
        why = f"It predicts the references as well as {figures.overtaken}, and its replies proved better."
    elif not figures.curve[best].bits_per_byte.n:
        why = "It is only the latest sound one: give the prompts references, and checkpoints can be ranked."
    elif figures.broken:
        why = "Of those whose replies hold together, it predicts the reference answers best."
    else:
        why = "It predicts the reference answers best."
    if figures.as_good:
        why += f" As far as these prompts can tell, {some(figures.as_good, 5)} would do as well."
    return f"Keep {best}. {why}"


def findings(figures: CheckpointFigures) -> Iterator[str]:
    for kind, name in figures.faults_from.items():
        step, point = figures.steps[name], figures.curve[name]
        yield f"{kind.capitalize()} set in at step {step:,}, in {point.faults[kind]} of {point.replies} replies."
    if figures.broken:
        yield f"Passed over, because more of their replies are broken: {some(figures.broken, 5)}."
    if figures.lost:
        yield f"{figures.lost} was better still, but has been deleted. Raise the trainer's save_total_limit."


def english(figures: CheckpointFigures) -> Iterator[str]:
    if not (best := figures.best):
        return
    (first, _), *_ = figures.curve.items()
    point, (last, end) = figures.curve[best], list(figures.curve.items())[-1]
    if point.english_change.mean is None or first == last:
        return
    if point.english_slipped or figures.english_replies_worse:
        said = "English got worse"
    else:
        is_doubtful = point.english_change.mean >= SLIP or figures.english_replies_trail
        said = "English may have slipped" if is_doubtful else "English was kept, as far as a few prompts can tell"
    said += f": next to {first}, {best} is {better_or_worse(point.english_change)} at predicting good English answers."
    if figures.english_replies_worse:
        said += " Its own English replies are clearly worse."
    elif figures.english_replies_trail:
        said += " Its own English replies trail too, though that is not proven."
    if figures.english_slipped_from is not None:
        said += f" English clearly slips from step {figures.english_slipped_from:,}"
        said += "." if last == best else f", and {last} is {better_or_worse(end.english_change)}."
    yield said


def caveats(figures: CheckpointFigures) -> Iterator[str]:
    yield (
        f"Checkpoints were chosen on {plural(figures.choosing_prompts, 'prompt')} of {figures.set}, and the tests "
        "use only its others. Both are worthless if the model was trained on them."
    )
    if figures.being_written:
        yield f"Passed over, as still being written: {some(figures.being_written)}."
    if not figures.base:
        yield "The folder does not name its base model, so changes are from the first checkpoint. Add base=hf:MODEL."
    if silent := [name for name, point in figures.curve.items() if not point.replies]:
        yield f"No results for {some(silent)}: the run stopped, or training had diverged."


def table(figures: CheckpointFigures) -> Table:
    def note(name: str) -> str:
        notes = {
            "keep": name == figures.best,
            "as good": name in figures.as_good,
            "breaks": name in figures.broken,
            "deleted": figures.curve[name].deleted,
        }
        return ", ".join(word for word, holds in notes.items() if holds)

    first = next(iter(figures.curve))
    rows = [
        [name, note(name), better_or_worse(p.change), better_or_worse(p.english_change), count(p.broken, p.replies)]
        for name, p in figures.curve.items()
    ]
    return Table(["Checkpoint", "", f"References, against {first}", "English", "Broken replies"], rows)


def plot(figures: CheckpointFigures, study: str) -> str:
    def line(value: Callable[[Point], float | None]) -> list[tuple[float, float]]:
        found = ((figures.steps[name], value(point)) for name, point in figures.curve.items())
        return [(step, height) for step, height in found if height is not None]

    def share(kind: str) -> list[tuple[float, float]]:
        return line(lambda point: point.faults[kind] / point.replies if point.replies else None)

    first, points = next(iter(figures.curve)), figures.curve.values()
    seen = [kind for kind in FAULTS if any(point.faults[kind] for point in points)]
    errors = {"references": line(lambda p: p.change.mean), "English": line(lambda p: p.english_change.mean)}
    panels = [
        Panel(f"Error in predicting good answers, against {first} (lower is better)", errors, "+.0%"),
        Panel("Broken replies (lower is better)", {kind: share(kind) for kind in seen or ["loops"]}, ".0%", (0, 1)),
    ]
    asked, english = max(point.replies for point in points), max(point.english_change.n for point in points)
    marked = {figures.steps[figures.best]: "keep"} if figures.best else {}
    return curves(
        f"{study}: {asked} prompts of {figures.set}, and {english} in English", "Training step", panels, marked
    )
