"""Applying `templates` and `refine` to a job whose settings come from a winner not yet known.

Such a job holds placeholders, on which the rules would compute nonsense. So they are applied to the
settings of every candidate instead. The job then gets parameters that come out right whichever
candidate wins, or it is refused.
"""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ..errors import SweepError
from ..parameters.jobs import Parameter, Parameters, Renderer
from ..parameters.values import Value
from .axes import Point
from .binding import Binder, Upstream
from .needs import OPENING, PLACEHOLDER, filled, split_name, values_of

Rules = Callable[[Parameters], Parameters | None]
"""This applies a sweep's rules to a job's parameters, and returns None if they drop the job."""


class _Candidate(NamedTuple):
    """One setting that may win a search."""

    params: list[dict[str, Value]]
    """The parameters of each of its seeds' jobs."""
    drawn: dict[str, Value]
    """Its coordinates, as they were before the tuned stage's own rules applied."""


_Winners = Mapping[str, _Candidate]
"""One way in which the searches may end: a candidate for each tuned stage, by its name."""


class WinnerRules:
    """This applies one sweep's rules to its jobs, which may take values from other stages."""

    def __init__(
        self, upstream: Mapping[str, Upstream], binder: Binder, renderer: Renderer
    ) -> None:
        self._upstream = upstream
        self._binder = binder
        self._renderer = renderer
        self._candidates: dict[int, list[_Candidate]] = {}

    def apply(self, rules: Rules, parameters: Parameters, point: Point) -> Parameters | None:
        """Return the job's parameters after the rules, or None if they drop it."""
        endings = self._endings(parameters, point)
        if not endings:
            return rules(parameters)
        try:
            return self._settle(rules, parameters, endings, as_drawn=False)
        except SweepError:
            # A `refine` that both stages share may rewrite a tuned value, which must happen once.
            return self._settle(rules, parameters, endings, as_drawn=True)

    def _endings(self, parameters: Parameters, point: Point) -> list[_Winners]:
        """Return enough ways for the searches to end that each candidate wins in one of them."""
        by_stage = {}
        for text in PLACEHOLDER.findall("".join(each.shell for each in parameters.values())):
            name, key = split_name(text, self._upstream)
            # The binder refuses a key that the stage does not have.
            if key and any(key in job.params for job in self._upstream[name].jobs):
                by_stage[name] = self._candidates_of(name, parameters, point)
        most = max(map(len, by_stage.values()), default=0)
        return [
            {name: candidates[number % len(candidates)] for name, candidates in by_stage.items()}
            for number in range(most)
        ]

    def _candidates_of(self, name: str, parameters: Parameters, point: Point) -> list[_Candidate]:
        jobs = self._binder.needed_jobs(name, point, parameters)
        if id(jobs) not in self._candidates:  # The jobs of one task are given the same list.
            by_role = defaultdict(list)
            for job in jobs:
                # A stage that is not tuned is like a search with a single candidate.
                by_role[job.role and job.role._replace(seed=0)].append(job)
            self._candidates[id(jobs)] = [
                _Candidate([job.params for job in seeds], seeds[0].coordinates)
                for seeds in by_role.values()
            ]
        return self._candidates[id(jobs)]

    def _settle(
        self, rules: Rules, parameters: Parameters, endings: Sequence[_Winners], as_drawn: bool
    ) -> Parameters | None:
        outcomes = [rules(self._as_if(winners, parameters, as_drawn)) for winners in endings]
        kept = [outcome for outcome in outcomes if outcome is not None]
        if not kept:
            return None
        stages = " and ".join(endings[0])
        if len(kept) < len(outcomes):
            raise SweepError(
                f"refine or exclude drops a job for only some of the candidates of {stages}, and "
                f"the winner is not known at launch. Drop those candidates in {stages} instead."
            )
        # Where the rules only copy a placeholder, as most templates do, their result is right.
        with_placeholders: Parameters = {}
        with contextlib.suppress(SweepError):
            with_placeholders = rules(dict(parameters)) or {}

        settled = {}
        keys = dict.fromkeys(key for outcome in kept for key in outcome)
        for key in dict.fromkeys([*with_placeholders, *keys]):
            wanted = [repr(_value_of(outcome.get(key))) for outcome in kept]
            if key not in keys and OPENING not in repr(with_placeholders[key].value):
                continue
            for choice in self._choices(key, with_placeholders, kept[0], endings[0]):
                given = (repr(self._filled(choice.value, winners)) for winners in endings)
                if all(map(str.__eq__, given, wanted)):
                    settled[key] = choice
                    break
            else:
                if key in keys:
                    raise SweepError(_cannot_derive(key, stages))
        return settled

    def _choices(
        self, key: str, with_placeholders: Parameters, outcome: Parameters, winners: _Winners
    ) -> Iterator[Parameter]:
        """Yield the parameters that the job might be given for a key, in order of preference."""
        if key in with_placeholders:
            yield with_placeholders[key]
        if key in outcome:
            yield outcome[key]
        for name in winners:
            yield self._renderer.parameter(key, f"{OPENING}{name}.{key}}}", "needs")

    def _as_if(self, winners: _Winners, parameters: Parameters, as_drawn: bool) -> Parameters:
        """Return a job's parameters as they would be if these candidates had won."""
        concrete = {}
        for key, parameter in parameters.items():
            if OPENING not in parameter.shell:
                concrete[key] = parameter
                continue
            value = self._filled(parameter.value, winners, as_drawn)
            is_given = any(key in winner.params[0] for winner in winners.values())
            if value is not None or is_given:
                concrete[key] = self._renderer.parameter(key, value, "needs")
        return concrete

    def _filled(self, value: Value, winners: _Winners, as_drawn: bool = False) -> Value:
        def look_up(text: str) -> list[Value] | None:
            name, key = split_name(text, self._upstream)
            if not key or name not in winners:
                return None
            if as_drawn and key in self._upstream[name].tuned_keys and key in winners[name].drawn:
                return [winners[name].drawn[key]]
            values = values_of(key, winners[name].params)
            if len(values) > 1 and not self._upstream[name].searches:
                return None  # The rules see the placeholder, and it becomes a list afterwards.
            return values

        result: Value = filled(value, look_up)
        return result


def _value_of(parameter: Parameter | None) -> Value:
    if parameter is None:
        return None
    return parameter.value


def _cannot_derive(key: str, stages: str) -> str:
    return (
        f"refine or templates make {key} from the winner of {stages}, which is not known at "
        f"launch, and they do not give what the jobs of {stages} have. Give both stages the same "
        f"rule for {key}, so that it follows from the task and the tuned values alone. Or launch "
        "this stage later, with `gen-sweep best -o` as its good_config in place of needs."
    )
