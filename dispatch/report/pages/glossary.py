"""Definitions of the terms on a results page. Each term is defined in the section that first uses it."""

import re
from collections.abc import Iterable
from typing import NamedTuple


class GlossaryEntry(NamedTuple):
    """A `term`, the case-insensitive regular expression `pattern` that detects it, and its `definition`.

    The searched texts are joined with ` | `, so a pattern between two bars matches only a complete text, such as a
    column name.
    """

    term: str
    pattern: str
    definition: str


_ENTRIES = (
    GlossaryEntry(
        "closest", r"\bclosest\b(?!-)", "the baseline, which matches orders to the nearest idle drivers"
    ),
    GlossaryEntry("Income", r"\bincome\b|\bearns\b", "the fares of completed orders"),
    GlossaryEntry(
        "Scored days",
        r"\bscored\b",
        "the later days, on which policies are evaluated; policies learn only from earlier days",
    ),
    GlossaryEntry(
        "Source days",
        r"\bsource\b",
        "the earliest days, which are simulated under closest to provide training data",
    ),
    GlossaryEntry(
        "Target days",
        r"target days|to target",
        "the days after the source days, when the market may have changed",
    ),
    GlossaryEntry("Seed", r"\bseeds?\b", "one replication of all random draws in the simulation"),
    GlossaryEntry(
        "Paired interval",
        r"\bpaired\b",
        "the 95% confidence interval, in brackets, of the difference between policies that serve the same passengers",
    ),
    GlossaryEntry(
        "Within noise",
        r"(within|beyond) noise",
        "the confidence interval includes zero; beyond noise means that it does not",
    ),
    GlossaryEntry("Points", r"\d\.\d+ points", "percentage points; from 80% to 81% is one point"),
    GlossaryEntry(
        "Answer rate", r"answer rate|answers \d", "the fraction of orders that are matched to a driver"
    ),
    GlossaryEntry(
        "Completion rate", r"completion rate", "the fraction of orders that are matched and not cancelled"
    ),
    GlossaryEntry("Cancellations", r"\bcancellations\b", "the fraction of matched orders that are cancelled"),
    GlossaryEntry(
        "Wait", r"\| wait \||passengers' wait", "the time from request to pickup, for completed orders"
    ),
    GlossaryEntry("90th-percentile wait", r"90th-percentile", "the wait that one passenger in ten exceeds"),
    GlossaryEntry("Pickup", r"\| pickup \|", "the driver's distance from the passenger at the match"),
    GlossaryEntry(
        "In worst-served districts",
        r"in worst-served",
        "among the tenth of orders that start in the districts where the policy's answer rate is lowest",
    ),
    GlossaryEntry(
        "Gini",
        r"\bgini\b",
        "the inequality of drivers' hourly incomes: 0 if all are equal, 1 if one driver earns everything",
    ),
    GlossaryEntry(
        "Unserved", r"\bunserved\b", "an order that was not matched before the passenger abandoned it"
    ),
    GlossaryEntry("Driver-hour", r"driver-hour", "one driver on duty for an hour"),
    GlossaryEntry("Sd", r"\bsd\b", "standard deviation"),
    GlossaryEntry("Utilisation", r"\butilisation\b", "the fraction of time on duty spent with a passenger"),
    GlossaryEntry("Empty km", r"empty km", "straight-line kilometres driven without a passenger"),
    GlossaryEntry("Net income", r"net income", "income minus the cost of empty kilometres"),
    GlossaryEntry("Welfare", r"\bwelfare\b", "rider surplus plus income, minus any cost of empty kilometres"),
    GlossaryEntry("Rider surplus", r"rider surplus", "riders' willingness to pay, minus what they paid"),
    GlossaryEntry(
        "Priced out",
        r"priced out",
        "passengers who saw the price and did not order; they count as unanswered",
    ),
    GlossaryEntry("Load", r"\| load \|", "the number of riders in a car, averaged over the time on duty"),
    GlossaryEntry("Detour", r"\| detour \|", "a rider's time in the car beyond that of a direct ride"),
    GlossaryEntry("Delay", r"\| delay \|", "the wait plus the detour"),
    GlossaryEntry(
        "Km saved", r"km saved", "the rides' direct kilometres, minus those driven with riders aboard"
    ),
    GlossaryEntry(
        "Ceiling", r"\bceiling\b", "an upper bound on the income of any policy, even with hindsight"
    ),
    GlossaryEntry(
        "Weight",
        r"\| weight \|",
        "how strongly transfer preserves the ranking of cells that it learnt from the earliest days",
    ),
    GlossaryEntry(
        "Stationary days", r"stationary days", "the number of latest days in which the policy found no change"
    ),
    GlossaryEntry("Cell", r"\bcells\b", "a hexagon of the H3 grid"),
    GlossaryEntry(
        "Value",
        r"value by cell",
        "the expected discounted future fares of an idle driver in a cell at a time of day",
    ),
    GlossaryEntry(
        "Concordance",
        r"\bconcordance\b",
        "the extent to which two periods agree on which of two cells has the higher value",
    ),
    GlossaryEntry(
        "P-value",
        r"p-value",
        "the probability of a difference between days at least this large if nothing had changed",
    ),
    GlossaryEntry("Gap", r"median gap", "the time from a drop-off to the same driver's next pickup"),
    GlossaryEntry("Linked", r"drop-offs linked", "followed by the same driver's next pickup within an hour"),
    GlossaryEntry(
        "Occupancy",
        r"\boccupancy\b",
        "the fraction of time with a passenger, within sequences of linked trips",
    ),
    GlossaryEntry(
        "Far drop-off", r"far drop-off", "a drop-off more than 8 km from the centre, in a straight line"
    ),
    GlossaryEntry("Pickup time", r"pickup time", "the time from the match to the car's arrival"),
)


class Glossary:
    """Tracks which terms one page has not yet defined."""

    def __init__(self) -> None:
        self._unused_entries = list(_ENTRIES)

    def take_new_entries(self, texts: Iterable[str]) -> list[GlossaryEntry]:
        """Return the entries whose terms occur in `texts`, except those that an earlier call returned."""
        joined_text = f"| {' | '.join(texts)} |"
        new_entries = [
            entry for entry in self._unused_entries if re.search(entry.pattern, joined_text, re.IGNORECASE)
        ]
        self._unused_entries = [entry for entry in self._unused_entries if entry not in new_entries]
        return new_entries
