"""What a launch, `status` and `report` show of tuning."""

from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.text import Text

from ...results.importances import HEADERS, ParameterRanking, ranking_of
from ...results.searches import Effect, RungSummary, Search
from ...text import count, describe, number_text, printable, value_text
from ...tuning.importance import LEAST_CANDIDATES
from .tables import bars, print_table

_MAX_RUNGS = 8
_MAX_RECORDS = 4
_MAX_LISTED_VALUES = 3


def print_forecast(console: Console, rungs: Sequence[RungSummary], searches: int) -> None:
    """Print how many candidates are expected to reach each rung of a search, and at what cost."""
    shown = rungs
    if len(rungs) > _MAX_RUNGS:
        shown = [*rungs[: _MAX_RUNGS - 1], rungs[-1]]
    rows = [_forecast_row(rung) for rung in shown if rung.candidates != 0]
    _print_rows(console, ["rung", "step", "candidates", "runs"], rows)
    total = sum(rung.cost or 0 for rung in rungs)
    text = f"Up to {total:,.1f} full-length runs"
    if searches > 1:
        text += f" for each of {searches} tasks"
    console.print(f"{text}.\n")


def _forecast_row(rung: RungSummary) -> list[str]:
    step = "end"
    if rung.step is not None:
        step = number_text(rung.step)
    return [rung.name, step, _if_known(rung.candidates, ","), _if_known(rung.cost, ",.1f")]


def _if_known(number: float | None, format_spec: str) -> str:
    if number is None:
        return ""
    return format(number, format_spec)


def status_lines(search: Search) -> Iterator[Text]:
    """Yield a search's lines for `status`: its budget, its rungs, its leader and any notes."""
    yield Text()
    yield _title(search)
    parts = []
    for rung in search.rungs:
        if rung.running:
            parts.append(f"{rung.name}: {rung.candidates} +{rung.running} running")
        elif rung.candidates:
            parts.append(f"{rung.name}: {rung.candidates}")
    if parts:
        yield Text(f"  {', '.join(parts)}")
    if search.candidates:
        yield Text(f"  {_leader_text(search)}")
    for note in search.notes:
        yield Text(f"  {note}", "yellow")


def _leader_text(search: Search) -> str:
    if search.tuning.early_terminate:  # W&B knows no seeds, and `best` averages them
        label = "Best single run"
    elif search.has_winner:
        label = "Winner"
    else:
        label = "Leader"
    leader = search.candidates[0]
    settings = describe(leader.settings, list(leader.settings))
    return f"{label}, chosen on {leader.score:.4g}: {settings}".removesuffix(": ")


def print_search(console: Console, search: Search) -> None:
    """Print a search for `report`: its rungs, how its best score rose, each parameter's effect."""
    console.print()
    console.print(_title(search))
    if not search.candidates:
        return
    console.print("These scores chose the winner, so they overstate it.", style="dim")
    rows = [
        [rung.name, f"{rung.candidates:,}", f"{rung.cost:,.1f}", f"{rung.best:.4g}"]
        for rung in search.rungs
        if rung.candidates
    ]
    _print_rows(console, ["rung", "candidates", "runs so far", "best"], rows)

    first_full_rung = next(rung for rung in search.rungs if rung.step is None)
    records = first_full_rung.records[-_MAX_RECORDS:]
    if records:
        texts = [f"{score:.4g} after {cost:,.1f}" for cost, score in records]
        console.print(f"The best full run scored {', then '.join(texts)} runs' worth of training.")

    effects = [[printable(effect.key), _effect_text(effect)] for effect in search.effects()]
    if effects:
        _print_rows(console, ["parameter", f"median score at {search.rungs[0].name}"], effects)
    if search.importances:
        print_ranking(console, ranking_of(search))
    elif len(effects) > 1:
        console.print(f"Ranking the parameters takes {LEAST_CANDIDATES} candidates.", style="dim")


def print_ranking(console: Console, ranking: ParameterRanking) -> None:
    """Print the parameters in order of importance, with how sure each one's effect is."""
    console.print()
    title = Text(f"{ranking.caption}:")
    if ranking.task:
        title = Text.assemble((printable(ranking.task), "bold"), ": ", title)
    console.print(title)
    _print_rows(console, HEADERS, list(ranking.rows()))


def _title(search: Search) -> Text:
    spent = f"{search.spent:,.1f} of {number_text(search.budget)} runs used"
    tried = count(len(search.candidates) + search.lost, "candidate")
    if search.lost:
        tried += f", {search.lost} failed or diverged"
    name = printable(search.task) or "Tuning"
    return Text.assemble((name, "bold"), f": {spent}. {tried}.")


def _effect_text(effect: Effect) -> str:
    """Return the median score at each of a parameter's few values, or a sparkline over many."""
    if len(effect.bins) <= _MAX_LISTED_VALUES:
        texts = [f"{value_text(value)}: {median:.4g}" for value, _, median in effect.bins]
        return printable(", ".join(texts))
    lowest_values, highest_values, medians = zip(*effect.bins, strict=True)
    sparkline = bars(medians, min(medians), max(medians))
    values = f"from {value_text(lowest_values[0])} to {value_text(highest_values[-1])}"
    return printable(f"{sparkline} {values}, scoring {min(medians):.4g} to {max(medians):.4g}")


def _print_rows(console: Console, headers: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    cells = [[(text, "") for text in row] for row in rows]
    print_table(console, headers, cells, essential=len(headers))
