"""What a run keeps of its suites. lm-eval works the metrics out, so they are stored and not derived."""

from evalkit.frozen import Frozen


class Metric(Frozen):
    """One arm's figure, with what its interval needs: a value for each document, or else bootstrap replicates."""

    value: float
    n: int
    values: list[float] = []
    # Set where the figure is the total of the values over the total of these.
    weights: list[float] = []
    replicates: list[float] = []


class TaskRecord(Frozen):
    # By arm and metric.
    metrics: dict[str, dict[str, Metric]] = {}
    # By arm, why it has no figures.
    unscored: dict[str, str] = {}
    lower_is_better: list[str] = []
    num_fewshot: int = 0


class GroupRecord(Frozen):
    tasks: list[str]
    by_size: bool


class SuiteRecord(Frozen):
    tasks: dict[str, TaskRecord] = {}
    groups: dict[str, GroupRecord] = {}
    # The tasks and groups that count once each in the suite's mean.
    members: list[str] = []
    harness: str = ""
