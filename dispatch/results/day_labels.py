"""Display labels of simulated days."""

import re
from dataclasses import dataclass
from datetime import date

ISO_DATE_PATTERN = r"\d{4}-\d\d-\d\d"


@dataclass(frozen=True)
class DayLabeler:
    """Formats days as dates, or as part numbers if `split_day` partitioned one day's orders.

    The parts are stored under consecutive artificial dates, which would mislead a reader.

    Attributes
    ----------
    part_count
        The number of parts, or None if no day was partitioned.
    partitioned_day
        The day that was partitioned, if it is known. It is also the stored date of part 1.
    """

    part_count: int | None = None
    partitioned_day: date | None = None

    @property
    def partition_description(self) -> str:
        """A phrase such as `2016-11-14 partitioned into 8 parts`."""
        return f"{self.partitioned_day or 'one day'} partitioned into {self.part_count} parts"

    def format_long_label(self, day: date) -> str:
        """Format `day` as `Mon 14 Nov 2016` or `part 3`."""
        if self.part_count:
            return self._format_part(day)
        return f"{day:%a} {day.day} {day:%b %Y}"

    def format_short_label(self, day: date, include_year: bool = False) -> str:
        """Format `day` as `14 Nov`, as `14 Nov 2016` with `include_year`, or as `part 3`."""
        if self.part_count:
            return self._format_part(day)
        label = f"{day.day} {day:%b}"
        return f"{label} {day.year}" if include_year else label

    def replace_dates(self, text: str) -> str:
        """Replace each ISO date in `text` with its part number, if a day was partitioned."""
        if not self.part_count:
            return text
        return re.sub(ISO_DATE_PATTERN, lambda match: self._format_part(date.fromisoformat(match[0])), text)

    def _format_part(self, day: date) -> str:
        if not self.partitioned_day:
            return "a part"
        return f"part {day.toordinal() - self.partitioned_day.toordinal() + 1}"
