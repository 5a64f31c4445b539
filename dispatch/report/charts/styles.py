"""The label, colour, marker and line style of each policy, which are the same in every chart."""

import re
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple


class _MarkerStyle(NamedTuple):
    color: str
    symbol: str


# The colours are Okabe and Ito's, followed by Paul Tol's. No palette of a dozen colours is colour-blind safe, so
# each policy also has its own marker symbol.
_BUILTIN_MARKERS = {
    "closest": _MarkerStyle("#5f6670", "circle"),
    "mdp": _MarkerStyle("#0072b2", "square"),
    "transfer": _MarkerStyle("#d55e00", "diamond"),
    "greedy": _MarkerStyle("#e69f00", "triangle-up"),
    "mdp-source": _MarkerStyle("#56b4e9", "triangle-down"),
    "mdp-pooled": _MarkerStyle("#332288", "cross"),
    "neural": _MarkerStyle("#009e73", "x"),
    "neural-transfer": _MarkerStyle("#cc79a7", "star"),
    "online": _MarkerStyle("#999933", "triangle-left"),
    "adaptive": _MarkerStyle("#882255", "triangle-right"),
    "marginal": _MarkerStyle("#117733", "hexagon"),
    # The two data sources of a validation.
    "real": _MarkerStyle("#000000", "circle"),
    "simulated": _MarkerStyle("#0072b2", "square"),
}
_USER_POLICY_COLORS = ("#000000", "#44aa99", "#aa4499", "#997700", "#6699cc", "#ee6677", "#663333")
_USER_POLICY_SYMBOLS = ("circle-open", "square-open", "diamond-open", "triangle-up-open", "star-open")
# The character that represents each Plotly marker symbol in the page's HTML legends.
_GLYPH_BY_SYMBOL = {
    "circle": "●",
    "square": "■",
    "diamond": "◆",
    "triangle-up": "▲",
    "triangle-down": "▼",
    "cross": "✚",
    "x": "✖",
    "star": "★",
    "triangle-left": "◀",
    "triangle-right": "▶",
    "hexagon": "⬢",
    "circle-open": "○",
    "square-open": "□",
    "diamond-open": "◇",
    "triangle-up-open": "△",
    "star-open": "☆",
}
# The line style for each repositioner suffix of a policy name, as in `mdp+value`.
_DASH_BY_SUFFIX = {"": "solid", "value": "dash", "demand": "dot"}
_MAX_LABEL_LENGTH = 64


@dataclass(frozen=True)
class SeriesStyle:
    """The appearance of one series, usually a policy. `symbol` and `dash` are Plotly's names."""

    label: str
    color: str
    symbol: str
    dash: str = "solid"
    series_index: int = 0  # The index of the policy among the page's policies.

    @property
    def glyph(self) -> str:
        """The marker symbol as text."""
        # The variation selector prevents phones from rendering some of the characters as emoji.
        return _GLYPH_BY_SYMBOL[self.symbol] + "\N{VARIATION SELECTOR-15}"


def assign_policy_styles(policies: Sequence[str]) -> dict[str, SeriesStyle]:
    """Return the style of each of `policies`, keyed by policy name, in the same order."""
    base_names = {_split_suffix(policy)[0] for policy in policies}
    markers = _BUILTIN_MARKERS | _assign_user_policy_markers(sorted(base_names - set(_BUILTIN_MARKERS)))
    labels = make_policy_labels(policies)
    styles = {}
    for series_index, policy in enumerate(policies):
        base_name, suffix = _split_suffix(policy)
        marker = markers[base_name]
        styles[policy] = SeriesStyle(
            labels[policy], marker.color, marker.symbol, _DASH_BY_SUFFIX[suffix], series_index
        )
    return styles


def make_policy_labels(policies: Sequence[str]) -> dict[str, str]:
    """Return a short label for each of `policies`, keyed by policy name. Duplicate labels are numbered."""
    short_names = [_truncate_policy_name(policy) for policy in policies]
    total_counts = Counter(short_names)
    running_counts: Counter[str] = Counter()
    labels = {}
    for policy, short_name in zip(policies, short_names, strict=True):
        running_counts[short_name] += 1
        is_duplicate = total_counts[short_name] > 1
        labels[policy] = f"{short_name} ({running_counts[short_name]})" if is_duplicate else short_name
    return labels


def _assign_user_policy_markers(base_names: Iterable[str]) -> dict[str, _MarkerStyle]:
    """Choose a marker for each of `base_names` by hashing it, with linear probing if the colour is in use."""
    color_count = len(_USER_POLICY_COLORS)
    used_color_indices: set[int] = set()
    markers = {}
    for base_name in base_names:
        slot = zlib.crc32(_strip_directories(base_name).encode(errors="replace"))
        while slot % color_count in used_color_indices:
            slot += 1
        used_color_indices.add(slot % color_count)
        if len(used_color_indices) == color_count:
            used_color_indices.clear()
        markers[base_name] = _MarkerStyle(
            _USER_POLICY_COLORS[slot % color_count], _USER_POLICY_SYMBOLS[slot % len(_USER_POLICY_SYMBOLS)]
        )
    return markers


def _split_suffix(policy: str) -> tuple[str, str]:
    """Split `policy` into its base name and its repositioner suffix, which is empty if there is none."""
    base_name, _, suffix = policy.rpartition("+")
    if base_name and suffix in _DASH_BY_SUFFIX:
        return base_name, suffix
    return policy, ""


def _strip_directories(policy: str) -> str:
    """Remove the directories from the path of the Python file in `policy`, keeping a `kdd:` prefix."""
    return re.sub(r"^(kdd:)?.*[/\\](?=[^/\\]+\.py\b)", r"\1", policy)


def _truncate_policy_name(policy: str) -> str:
    """Remove directories from `policy`, and elide its middle if it is still longer than _MAX_LABEL_LENGTH."""
    name = _strip_directories(policy)
    if len(name) <= _MAX_LABEL_LENGTH:
        return name
    half_length = _MAX_LABEL_LENGTH // 2
    return f"{name[: half_length - 1]}…{name[-half_length:]}"
