"""An interpretable policy: a small decision tree over the named state variables, with an action at each leaf."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hexcommon.errors import InputError
from stationarity.panel import MISSING_ACTION, Panel
from stationarity.states import decode_states, format_category


class _Condition(NamedTuple):
    """The split of an inner node, and the branch that a path takes there."""

    state: str
    threshold: float | str
    is_true: bool


@dataclass(frozen=True)
class Rule:
    """A node of a decision tree: a leaf with an `action`, or a split on a `state` with two `branches`.

    Calling a rule on a data frame, or on a dict of columns named after the states, returns each row's action.

    Attributes
    ----------
    action : object
        The action of a leaf.
    state : str
        The name of the state variable on which the node splits.
    cut : float or str
        The split tests whether `state` is above this number, or whether it equals this category.
    branches : tuple of Rule
        The subtrees for false and for true. It is empty for a leaf.
    """

    action: Any = None
    state: str = ""
    cut: float | str = 0.0
    branches: tuple[Rule, ...] = ()

    def __call__(self, states: Mapping[str, ArrayLike]) -> np.ndarray:
        if not self.branches:
            first_column = states[next(iter(states))]
            return np.full(np.shape(first_column), self.action, object)
        if self.state not in states:
            raise InputError(f"The policy needs the state {self.state!r}; got {list(states)}.")
        false_actions, true_actions = (branch(states) for branch in self.branches)
        return np.where(self._evaluate_split(np.asarray(states[self.state])), true_actions, false_actions)

    def __str__(self) -> str:
        return "\n".join(f"{condition}: {action}" for condition, action in self.to_table())

    def to_table(self) -> list[tuple[str, Any]]:
        """Return the condition of each leaf as text, with the leaf's action."""
        return [(_format_path(path), action) for path, action in self._iter_leaves([])]

    def predict_codes(self, panel: Panel, states: np.ndarray) -> np.ndarray:
        """Return the action codes of `panel` for rows of its encoded `states`. An action that it lacks is -1."""
        actions = np.strings.lower(self(decode_states(states, panel.variables)).astype(str))
        codes = np.full(len(states), MISSING_ACTION)
        for code, name in enumerate(panel.action_names):
            codes[actions == str(name).lower()] = code
        return codes

    def to_dict(self) -> dict[str, Any]:
        """Return the rule in the format of a policy file."""
        if not self.branches:
            return {"action": self.action}
        false_branch, true_branch = self.branches
        comparison = "is" if isinstance(self.cut, str) else "above"
        return {
            "state": self.state,
            comparison: self.cut,
            "yes": true_branch.to_dict(),
            "no": false_branch.to_dict(),
        }

    @classmethod
    def from_dict(cls, table: Mapping[str, Any]) -> Rule:
        """Build a rule from `table`, which is in the format of `to_dict`."""
        if "action" in table:
            return cls(table["action"])
        cut = str(table["is"]) if "is" in table else float(table["above"])
        branches = (cls.from_dict(table["no"]), cls.from_dict(table["yes"]))
        return cls(state=str(table["state"]), cut=cut, branches=branches)

    def _evaluate_split(self, values: np.ndarray) -> np.ndarray:
        """Return whether each of `values` takes the true branch."""
        if isinstance(self.cut, str):
            labels = [format_category(value).casefold() for value in values.ravel().tolist()]
            return np.reshape(labels, values.shape) == self.cut.casefold()
        if values.dtype.kind in "US" or np.isnan(values.astype(float)).any():
            raise InputError(f"The policy needs the state {self.state!r} as numbers, with none missing.")
        return values.astype(float) > self.cut

    def _iter_leaves(self, path: list[_Condition]) -> Iterator[tuple[list[_Condition], Any]]:
        """Yield each leaf's conditions, which begin with `path`, and its action."""
        if not self.branches:
            yield path, self.action
        for index, branch in enumerate(self.branches):
            yield from branch._iter_leaves([*path, _Condition(self.state, self.cut, is_true=bool(index))])


def _format_path(path: list[_Condition]) -> str:
    """Format the conditions in `path`, with one phrase for each state variable."""
    phrases = []
    for state in dict.fromkeys(condition.state for condition in path):
        conditions = [condition for condition in path if condition.state == state]
        true_cuts = [condition.threshold for condition in conditions if condition.is_true]
        false_cuts = [condition.threshold for condition in conditions if not condition.is_true]
        phrases.append(_format_conditions(state, true_cuts, false_cuts))
    return " and ".join(phrases) or "always"


def _format_conditions(state: str, true_cuts: list[float | str], false_cuts: list[float | str]) -> str:
    """Format the conditions on `state`. The last numeric threshold in each list implies the earlier ones."""
    if isinstance((true_cuts or false_cuts)[0], str):
        if true_cuts:
            return f"{state} is {true_cuts[-1]}"
        return f"{state} is not {' or '.join(map(str, false_cuts))}"
    if true_cuts and false_cuts:
        return f"{true_cuts[-1]:.12g} < {state} <= {false_cuts[-1]:.12g}"
    if true_cuts:
        return f"{state} > {true_cuts[-1]:.12g}"
    return f"{state} <= {false_cuts[-1]:.12g}"
