"""Choosing a report's metrics. Each gets a table, whose title is the metric's label."""

from collections.abc import Sequence
from dataclasses import replace

from ..errors import SweepError
from ..parameters.labels import Labels
from ..parameters.metric import Declared, Metric, read_metrics
from ..results.seed_axes import group_by
from ..results.sweeps import ReportSweep, labelled
from .questions import Question

_PUBLISHED_SCORE = "score"


def with_labels(
    sweeps: Sequence[ReportSweep], labels: Labels, question: Question
) -> list[ReportSweep]:
    """Return the sweeps with the report's labels, and a metric for each CSV that names none."""
    asked = [labelled(metric, labels) for metric in read_metrics(question.asked)]
    sweeps = [replace(sweep, labels=labels) for sweep in sweeps]
    declared = [metric for sweep in sweeps for metric in sweep.metrics]
    others = [metric for metric in (*asked, *declared) if metric.label]
    runs = (sweep for sweep in sweeps if sweep.origin != "table")
    rescaled = {own.title for sweep in runs for own in sweep.metrics if own.step_scale != 1}
    sweeps = [replace(s, other_metrics=others, rescaled=sorted(rescaled)) for s in sweeps]
    return [
        _with_main_metric(sweep, sweeps, asked)
        if sweep.origin == "table" and not sweep.metrics
        else sweep
        for sweep in sweeps
    ]


def _with_main_metric(
    table: ReportSweep, sweeps: Sequence[ReportSweep], asked: Sequence[Metric]
) -> ReportSweep:
    """Give a CSV file the metric that the sweeps declare first, or else the first that is asked."""
    runs = [sweep for sweep in sweeps if sweep.origin != "table"]
    titles = list(dict.fromkeys(sweep.metrics[0].title for sweep in runs if sweep.metrics))
    if len(titles) > 1:
        raise SweepError(
            f"the scores of {table.name} may be of {titles[0]} or of {titles[1]}. If those are one "
            "measure, give them one label. Otherwise give the file a column `metric`."
        )
    titles += [metric.title for metric in asked]
    if not titles and runs:
        return table  # The user will be asked for a metric.
    title = next(iter(titles), _PUBLISHED_SCORE)
    return replace(table, measure=replace(table.measure, metric={"name": title, "label": title}))


def choose_metrics(sweeps: Sequence[ReportSweep], question: Question) -> list[Metric]:
    """Return the metrics that were asked for, or else the sweeps' own, each named by its title."""
    if question.asked:
        metrics = as_titled(question.asked, sweeps, question.minimize)
        return list(dict.fromkeys(map(question.overruled, metrics)))
    metrics = []
    for versions in _declared(sweeps):
        if _are_scored_differently(list(map(question.overruled, versions))):
            raise SweepError(
                f"{versions[0].title} is declared in two ways, which differ in their goal, `last` "
                "or `step`. Make them agree, or choose with --metric."
            )
        metrics.append(question.overruled(_common(versions)))
    labels = sweeps[0].labels
    return sorted(metrics, key=lambda metric: labels.place(metric.name, *_names(metric, sweeps)))


def as_titled(
    asked: Declared, sweeps: Sequence[ReportSweep], minimize: bool = False
) -> list[Metric]:
    """Read metrics that may be named by their label or by any script's name for them.

    Each inherits what the sweeps agree on. If their goals differ, the caller must give one.
    """
    known = []
    titles = {}
    disputed = set()
    for versions in _declared(sweeps):
        common = _common(versions)
        for name in (*(version.name for version in versions), common.name):
            known.append(replace(common, name=name))
            titles[name] = common.name
            if len({version.minimize for version in versions}) > 1 and not minimize:
                disputed.add(name)
    metrics = read_metrics(asked, known)
    # A metric that gives its own goal reads the same whichever goal it inherits.
    opposite = [replace(metric, minimize=not metric.minimize) for metric in known]
    for metric in read_metrics(asked, opposite):
        if metric.name in disputed and metric not in metrics:
            raise SweepError(
                f"some sweeps maximise {metric.name}, and some minimise it. Make their goals "
                f"agree, or write {metric.name}:max or {metric.name}:min."
            )
    labels = sweeps[0].labels
    return [
        replace(metric, name=titles.get(metric.name) or labels.of(metric.name), label=None)
        for metric in metrics
    ]


def _declared(sweeps: Sequence[ReportSweep]) -> list[list[Metric]]:
    """Return the versions of each metric. Results from elsewhere are scored as the sweeps say."""
    declared = [
        metric for sweep in sweeps if sweep.origin == "launched" for metric in sweep.metrics
    ]
    for origin in ("folders", "table"):
        titles = {metric.title for metric in declared}
        metrics = (metric for sweep in sweeps if sweep.origin == origin for metric in sweep.metrics)
        declared += [metric for metric in metrics if metric.title not in titles]
    return group_by(declared, lambda metric: metric.title)


def _names(metric: Metric, sweeps: Sequence[ReportSweep]) -> list[str]:
    return [own.name for sweep in sweeps for own in sweep.metrics if own.title == metric.name]


def _are_scored_differently(versions: Sequence[Metric]) -> bool:
    return len({(version.minimize, version.at, version.last) for version in versions}) > 1


def _common(versions: Sequence[Metric]) -> Metric:
    """Return what versions of a metric share. Where it is found is otherwise left to each sweep."""
    first = versions[0]
    common = replace(
        first,
        name=first.title,
        label=None,
        early_stop=False,
        step_scale=1,  # it says what one script's steps count, and nothing of another's
        shared_scale=any(version.shared_scale for version in versions),
    )
    if len({version.at for version in versions}) > 1:
        common = replace(common, at=None)
    if len({version.last for version in versions}) > 1:
        common = replace(common, last=1)
    places = {(each.name, each.file, each.regex, each.step_key) for each in versions}
    if first.label or len(places) > 1:
        return replace(common, file=None, regex=None, step_key=None)
    return common
