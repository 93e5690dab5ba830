"""Errors that a user can mend. They are shown as their message, with no traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class FreqdgError(Exception):
    def _render_traceback_(self) -> list[str]:  # IPython's hook
        return [str(self)]


def unknown(kind: str, name: str, choices: Iterable[str]) -> FreqdgError:
    choices = list(choices)
    close = get_close_matches(name, choices, 1) or get_close_matches(name.lower(), choices, 1)
    mend = f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(choices)}."
    return FreqdgError(f"There is no {kind} '{name}'. {mend}")
