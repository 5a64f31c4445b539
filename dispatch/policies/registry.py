"""The names of the built-in policies and add-ons.

An add-on is a repositioner or a pricer, which follows a `+` in a policy name such as `mdp+surge`.
"""

from collections.abc import Callable, Mapping

from dispatch.planning.policy import Policy, Pricer, Repositioner
from hexcommon.errors import InputError, format_suggestion
lazy from dispatch.policies.adaptive import Adaptive
lazy from dispatch.policies.closest import Closest
lazy from dispatch.policies.greedy import Greedy
lazy from dispatch.policies.marginal.policy import Marginal
lazy from dispatch.policies.mdp import Mdp
lazy from dispatch.policies.mdp_pooled import MdpPooled
lazy from dispatch.policies.mdp_source import MdpSource
lazy from dispatch.policies.neural import Neural
lazy from dispatch.policies.neural_transfer import NeuralTransfer
lazy from dispatch.policies.online import Online
lazy from dispatch.policies.pricing.flat import FlatPricer
lazy from dispatch.policies.pricing.surge import SurgePricer
lazy from dispatch.policies.repositioning.demand import DemandRepositioner
lazy from dispatch.policies.repositioning.unserved import UnservedOrderRepositioner
lazy from dispatch.policies.repositioning.value import ValueRepositioner
lazy from dispatch.policies.transfer import Transfer

# The lambdas defer the lazy imports, so that a run imports only the components that it uses.
BUILTIN_POLICIES: dict[str, Callable[[], Policy]] = {
    "closest": lambda: Closest(),
    "greedy": lambda: Greedy(),
    "mdp": lambda: Mdp(),
    "mdp-source": lambda: MdpSource(),
    "mdp-pooled": lambda: MdpPooled(),
    "transfer": lambda: Transfer(),
    "neural": lambda: Neural(),
    "neural-transfer": lambda: NeuralTransfer(),
    "online": lambda: Online(),
    "adaptive": lambda: Adaptive(),
    "marginal": lambda: Marginal(),
}
BUILTIN_ADD_ONS: dict[str, Callable[[], Repositioner | Pricer]] = {
    "value": lambda: ValueRepositioner(),
    "demand": lambda: DemandRepositioner(),
    "unserved": lambda: UnservedOrderRepositioner(),
    "surge": lambda: SurgePricer(),
    "flat": lambda: FlatPricer(),
}


def make_builtin_policy(name: str) -> Policy:
    """Return a new instance of the built-in policy `name`, which is case-insensitive."""
    add_on_name = name.lower().removeprefix("+")
    if add_on_name in BUILTIN_ADD_ONS:
        raise InputError(f"'{add_on_name}' is not a policy. Add it to one, as in closest+{add_on_name}.")
    return _make_component(name, BUILTIN_POLICIES, "policy")


def make_builtin_add_on(name: str) -> Repositioner | Pricer:
    """Return a new instance of the built-in repositioner or pricer `name`, which is case-insensitive."""
    return _make_component(name, BUILTIN_ADD_ONS, "repositioner or pricer")


def _make_component[T](name: str, factories: Mapping[str, Callable[[], T]], category: str) -> T:
    if name.lower() not in factories:
        raise InputError(
            f"There is no {category} '{name}'. {format_suggestion(name, factories)} "
            "Specify your own as FILE.py:Name."
        )
    return factories[name.lower()]()
