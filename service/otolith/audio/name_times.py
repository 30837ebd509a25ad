"""Start times in file names, and the zones that they may be in."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo

from otolith.errors import OtolithError

# CST, AST, BST and IST are left out: each names several zones.
ZONE_HOURS = {
    "Z": 0, "UTC": 0, "GMT": 0, "EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7,
    "AKST": -9, "AKDT": -8, "HST": -10, "CET": 1, "CEST": 2, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13,
}  # fmt: skip
ZONE = "|".join(name for name in ZONE_HOURS if name != "Z")
OFFSET = r"[+-](?:0\d|1[0-4]):?(?:00|30|45)"
FOUR_DIGIT_YEAR = re.compile(
    rf"""(?=(?:(?<![A-Za-z])(?P<before>{ZONE})[_-])?
    (?<!\d)(?P<Y>(?:19|20)\d\d)(?P<dash>[-_.]?)(?P<m>\d\d)(?P=dash)(?P<d>\d\d)
    (?:(?P<iso>T)|[-_\ .$]?)(?P<H>\d\d)(?P<colon>[-_:.]?)(?P<M>\d\d)(?P=colon)(?P<S>\d\d)
    (?P<f>\.\d{{3}}|\.\d{{1,6}}(?=Z))?(?!\d)
    (?P<after>Z(?![A-Za-z])|[_-]?(?:UTC|GMT)(?:{OFFSET}|[+-]\d\d?)(?!\d)|[_-]?(?:{ZONE})(?![A-Za-z])
        |\({OFFSET}\)|(?(iso){OFFSET}(?!\d)|(?!)))?)""",
    re.VERBOSE,
)
# SoundTrap's SERIAL.YYMMDDhhmmss, and the YYMMDD_hhmmss of HARPs and others.
TWO_DIGIT_YEAR = re.compile(r"(?:\.|\d{4}_)(\d{12})(Z)?(?!\d)|(?<!\d)(?=(\d{6}[-_T]\d{6})(Z)?(?!\d))")
ICLISTEN = re.compile(r"[RS]B[WFT]\d+_\d{8}_\d{6}")  # named in UTC, whatever zone the header is in
DIRECTIVES = {
    **dict.fromkeys("ymdHMS", r"\d\d"),
    "Y": r"\d{4}",
    "j": r"\d{3}",
    "f": r"\d{1,6}",
    "b": "[A-Za-z]{3}",
    "z": r"(?:Z|[+-]\d\d:?\d\d)",
}


def parse_zone(text: str) -> tzinfo:
    """`UTC`, an offset such as `-08:00` or `UTC+2`, or a name such as `Europe/Lisbon`."""
    if (hours := ZONE_HOURS.get(text.upper())) is not None:
        return timezone(timedelta(hours=hours))
    found = re.fullmatch(r"(?:UTC|GMT)? ?([+-])(\d\d?)(?::?([ 0-5]\d))?", text, re.IGNORECASE)
    if found and int(found[2]) <= 14:
        offset = timedelta(hours=int(found[2]), minutes=int(found[3] or 0))
        return timezone(-offset if found[1] == "-" else offset)
    if "/" in text:
        with suppress(LookupError, ValueError, OSError):
            return ZoneInfo(text)
    raise OtolithError(f"{text!r} is not a zone: write UTC, an offset such as -08:00, or Europe/Lisbon")


def time_in_name(name: str) -> datetime | None:
    """The first time in a file's name, which is naive unless the name marks its zone."""
    for found in FOUR_DIGIT_YEAR.finditer(name):
        with suppress(ValueError, OtolithError):
            mark = re.sub(r"^[_-](?=[A-Z])|[()]", "", found["after"] or found["before"] or "")
            zone = parse_zone(mark) if mark else UTC if ICLISTEN.match(name) else None
            year, month, day, hour, minute, second = (int(found[field]) for field in "YmdHMS")
            time = datetime(year, month, day, hour, minute, second, tzinfo=zone)
            return time + timedelta(seconds=float(found["f"] or 0))
    for found in TWO_DIGIT_YEAR.finditer(name):
        with suppress(ValueError):
            digits = re.sub(r"\D", "", found[1] or found[3])
            year, month, day, hour, minute, second = (int(digits[at : at + 2]) for at in range(0, 12, 2))
            zone = UTC if found[2] or found[4] else None
            return datetime(year + (1900 if year > 68 else 2000), month, day, hour, minute, second, 0, zone)
    return None


def time_by_pattern(path: str, pattern: str) -> datetime | None:
    """The last part of a path that fits a strftime pattern."""
    for found in reversed(list(compile_pattern(pattern).finditer(path.replace("\\", "/")))):
        with suppress(ValueError):
            directives = re.findall("%.", pattern)
            return datetime.strptime(" ".join(found.groups()), " ".join(directives))
    return None


@cache
def compile_pattern(pattern: str) -> re.Pattern[str]:
    """`*` stands for any characters within one name."""
    used = re.findall("%(.?)", pattern)
    if unknown := [letter for letter in used if letter not in DIRECTIVES or used.count(letter) > 1]:
        known = " ".join(f"%{letter}" for letter in DIRECTIVES)
        raise OtolithError(f"the name pattern has %{unknown[0]}, and may have each of {known} once")
    if not all(set(used) & set(choices) for choices in ("Yy", "mbj", "dj", "H")):
        raise OtolithError("the name pattern needs a year, a month, a day and an hour, as in %Y%m%d_%H%M%S")
    parts = [
        f"({DIRECTIVES[part[1]]})" if part.startswith("%") else "[^/]*?" if part == "*" else re.escape(part)
        for part in re.split(r"(%.|\*)", pattern)
    ]
    before = r"(?<!\d)" if pattern.startswith("%") else ""
    after = r"(?!\d)" if pattern[-2] == "%" else ""
    return re.compile(before + "".join(parts) + after)
