"""`defaults`: the value that a job ran with if it lacks a parameter."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from ..errors import SweepError
from ..parameters.jobs import Parameter, Renderer
from ..parameters.values import Value
from ..text import value_text
from .needs import comparable


class Defaults:
    """This leaves a parameter out of a job's id wherever it has its default value."""

    def __init__(self, defaults: Mapping[str, Any], renderer: Renderer) -> None:
        self._defaults = renderer.parameters(defaults, "defaults")

    @property
    def values(self) -> dict[str, Value]:
        return {key: default.value for key, default in self._defaults.items()}

    def identifying(
        self, parameters: Iterable[Parameter], contested_keys: Collection[str]
    ) -> list[Parameter]:
        """Return those of a job's parameters that make up its id.

        Without one of the `contested_keys`, a job would run with another parameter's value and not
        with the default, so those always count.
        """
        return [
            parameter
            for parameter in parameters
            if parameter.key in contested_keys or not self._is_default(parameter)
        ]

    def _is_default(self, parameter: Parameter) -> bool:
        default = self._defaults.get(parameter.key)
        if default is None:
            return False
        if comparable(parameter.value) == comparable(default.value):
            return True
        if parameter.value is None and not parameter.arguments:
            raise SweepError(
                f"{parameter.key}=None passes nothing to the program, and defaults says that such "
                f"a job runs with {value_text(default.value)}. Write the value that is meant in "
                "place of None."
            )
        if not parameter.arguments:
            raise SweepError(
                f"{parameter.key}={value_text(parameter.value)} passes nothing to the program, "
                f"which then uses its default of {value_text(default.value)}. Choose a style that "
                'passes it, such as "negate" or "explicit".'
            )
        return parameter.identity == default.identity
