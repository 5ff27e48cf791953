"""Rewrites the common spellings of a cron expression into the ones that cronsim reads."""

import re

NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}

_DAYS = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")
_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
# The values of each field in order, and their names: from the second to the weekday.
_FIELDS = (
    (range(60), ()),
    (range(60), ()),
    (range(24), ()),
    (range(1, 32), ()),
    (range(1, 13), _MONTHS),
    (range(7), _DAYS),
)
_RANGE = re.compile(r"([0-9]{1,2})-([0-9]{1,2})(?:/([1-9][0-9]?))?")


def standard(cron: str) -> str:
    """Rewrite the expression without nicknames, names, `?` or ranges that wrap around.

    Invalid parts are left for cronsim to reject. Raises `ValueError` if it is ambiguous.
    """
    fields = NICKNAMES.get(cron.lower(), cron).lower().split()
    if len(fields) not in (5, 6):
        return cron
    if len(fields) == 6 and fields[3] == "?" and re.search(r"(?<![#/])[0-9]", fields[5]):
        raise ValueError("weekday 1 is sunday in quartz and monday here, so name the day")
    for day in (-3, -1):
        fields[day] = "*" if fields[day] == "?" else fields[day]
    return " ".join(
        ",".join(_unwrap(_numbered(term, values, names), values) for term in field.split(","))
        for field, (values, names) in zip(fields, _FIELDS[-len(fields) :], strict=True)
    )


def _numbered(term: str, values: range, names: tuple[str, ...]) -> str:
    def number(word: re.Match[str]) -> str:
        found = (str(values[at]) for at, name in enumerate(names) if name.startswith(word[0]))
        return next(found, word[0])

    return re.sub("[a-z]{3,}", number, term)


def _unwrap(term: str, values: range) -> str:
    if not (found := _RANGE.fullmatch(term)):
        return term
    first, last, step = map(int, found.groups("1"))
    highest = max(values[-1], 7)  # Sunday is 7 too.
    if not values[0] <= last < first <= highest:
        return term
    return ",".join(map(str, [*range(first, values.stop), *range(values[0], last + 1)][::step]))
