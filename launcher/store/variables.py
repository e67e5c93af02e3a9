"""The values of a plan's variables, which are kept apart where only their owner can read them.

Any of them may be a secret, whatever its name. Colleagues can still read the rest of a run folder.
"""

from dataclasses import dataclass, replace

from ..errors import SweepError
from ..records.plans import Plan
from .encoding import Record, read_record


@dataclass(frozen=True)
class Variables:
    env: dict[str, str]
    carried_env: dict[str, str]


def split_variables(plan: Plan) -> tuple[Plan, Variables | None]:
    """Return the plan as anyone may read it, and its variables if those are known."""
    program = plan.program
    if not program.has_variables:
        return plan, None
    public = replace(program, env={}, carried_env={}, has_variables=False)
    # The default group is worked out from a variable, so it is written down.
    public_plan = replace(plan, program=public, slots=plan.worker_group)
    return public_plan, Variables(program.env, program.carried_env)


def with_variables(plan: Plan, variables: Variables | None) -> Plan:
    if variables is None:
        return plan
    program = replace(
        plan.program, env=variables.env, carried_env=variables.carried_env, has_variables=True
    )
    return replace(plan, program=program)


def read_private(path: str, record_type: type[Record]) -> Record | None:
    """Return a private file's record, or None if it is missing or another user's."""
    try:
        return read_record(path, record_type)
    except PermissionError:
        return None


def require_variables(plan: Plan) -> None:
    """Raise SweepError if jobs would run without the variables that they were launched with."""
    if not plan.program.has_variables:
        raise SweepError(
            f"the variables of plan {plan.id} cannot be read. Only the user who launched it can "
            "read them. Launch the experiment file instead."
        )
