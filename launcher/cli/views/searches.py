"""What a launch, `status` and `report` show of tuning."""

from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.text import Text

from ...results.searches import Effect, RungSummary, Search
from ...text import count, describe, number_text, printable, value_text
from .tables import bars, print_table

_MOST_RUNGS, _MOST_RECORDS, _MOST_NAMED = 8, 4, 3


def print_forecast(console: Console, rungs: Sequence[RungSummary], searches: int) -> None:
    shown = [*rungs[: _MOST_RUNGS - 1], rungs[-1]] if len(rungs) > _MOST_RUNGS else rungs
    rows = [
        [
            rung.name,
            "end" if rung.step is None else number_text(rung.step),
            "" if rung.candidates is None else f"{rung.candidates:,}",
            "" if rung.cost is None else f"{rung.cost:,.1f}",
        ]
        for rung in shown
        if rung.candidates != 0
    ]
    _print_rows(console, ["rung", "step", "candidates", "runs"], rows)
    each = f" for each of {searches} tasks" if searches > 1 else ""
    total = sum(rung.cost or 0 for rung in rungs)
    console.print(f"Up to {total:,.1f} full-length runs{each}.\n")


def status_lines(search: Search) -> Iterator[Text]:
    yield Text()
    yield _title(search)
    reached = [rung for rung in search.rungs if rung.candidates or rung.running]
    if parts := [
        f"{rung.name}: {rung.candidates}" + f" +{rung.running} running" * bool(rung.running)
        for rung in reached
    ]:
        yield Text(f"  {', '.join(parts)}")
    if search.candidates:
        leader, word = search.candidates[0], "Winner" if search.has_winner else "Leader"
        if search.tuning.early_terminate:  # W&B knows no seeds, and `best` averages them
            word = "Best single run"
        settings = describe(leader.settings, list(leader.settings))
        yield Text(f"  {word}, chosen on {leader.score:.4g}: {settings}".removesuffix(": "))
    yield from (Text(f"  {note}", "yellow") for note in search.notes)


def print_search(console: Console, search: Search) -> None:
    console.print()
    console.print(_title(search))
    if not search.candidates:
        return
    console.print("These scores did the choosing, so the best of them flatter.", style="dim")
    rows = [
        [rung.name, f"{rung.candidates:,}", f"{rung.cost:,.1f}", f"{rung.best:.4g}"]
        for rung in search.rungs
        if rung.candidates
    ]
    _print_rows(console, ["rung", "candidates", "runs so far", "best"], rows)
    if records := next(rung for rung in search.rungs if rung.step is None).records:
        steps = (f"{score:.4g} at {cost:,.1f}" for cost, score in records[-_MOST_RECORDS:])
        console.print(f"Best full run, by runs so far: {', '.join(steps)}")
    if effects := [[printable(effect.key), _effect(effect)] for effect in search.effects()]:
        _print_rows(console, ["parameter", f"median score at {search.rungs[0].name}"], effects)


def _title(search: Search) -> Text:
    tried = count(len(search.candidates) + search.lost, "candidate")
    lost = f", {search.lost} failed or diverged" if search.lost else ""
    spent = f"{search.spent:,.1f} of {number_text(search.budget)} runs used"
    return Text.assemble((printable(search.task) or "Tuning", "bold"), f": {spent}. {tried}{lost}.")


def _effect(effect: Effect) -> str:
    if len(effect.bins) <= _MOST_NAMED:
        text = ", ".join(f"{value_text(low)}: {median:.4g}" for low, _, median in effect.bins)
    else:
        medians = [median for *_, median in effect.bins]
        line = bars(medians, min(medians), max(medians))
        low, high = value_text(effect.bins[0][0]), value_text(effect.bins[-1][1])
        text = f"{line} from {low} to {high}, scoring {min(medians):.4g} to {max(medians):.4g}"
    return printable(text)


def _print_rows(console: Console, headers: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    cells = [[(text, "") for text in row] for row in rows]
    print_table(console, headers, cells, essential=len(headers))
