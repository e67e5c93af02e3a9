"""Two jobs: the difference in their settings and their code."""

from ...api.live.differences import code_difference
from ...errors import SweepError
from ..asking import Asked, Data
from .job import settings_of


def data(asked: Asked) -> Data:
    addresses = asked.query.getlist("job")
    if len(addresses) != 2:
        raise SweepError("choose two jobs in the list of jobs, and then Compare.")
    first, second = map(asked.snapshot.job, addresses)
    left, right = settings_of(first, asked), settings_of(second, asked)
    rows = [(name, left.get(name), right.get(name)) for name in left | right]
    difference = code_difference(first, second)
    return {
        "jobs": addresses,
        "different": [row for row in rows if row[1] != row[2]],
        "same": [row for row in rows if row[1] == row[2]],
        "code": difference and asked.secrets.python(difference),
    }
