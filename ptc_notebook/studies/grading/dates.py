"""Match a date or a time in its usual spellings."""

from __future__ import annotations

import contextlib
import datetime
import functools
import re

_MONTHS = (
    *("jan(?:uary)?", "feb(?:ruary)?", "mar(?:ch)?", "apr(?:il)?", "may", "june?", "july?", "aug(?:ust)?"),
    *("sep(?:t|tember)?", "oct(?:ober)?", "nov(?:ember)?", "dec(?:ember)?"),
)
MONTH = f"(?:{'|'.join(_MONTHS)})"
_TH = "(?:st|nd|rd|th)?"
_FORMATS = (
    *("%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%d %H:%M:%S", "%Y/%m/%d", "%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y"),
    *("%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
)


def date_text(value: datetime.date | datetime.time) -> str:
    """Write a date or time in ISO form, without a midnight or zero seconds that nobody typed."""
    if isinstance(value, datetime.datetime):
        return f"{value.date()} {date_text(value.time())}".removesuffix(" 00:00")
    return value.isoformat("seconds").removesuffix(":00") if isinstance(value, datetime.time) else str(value)


@functools.lru_cache(maxsize=8192)
def date_pattern(text: str) -> re.Pattern[str] | None:
    """Return a pattern for the spellings of a date or time, or None unless `text` names just one."""
    if re.fullmatch(r"(?:[01]?\d|2[0-3])(?::[0-5]\d){1,2}", text):
        clock = datetime.time(*map(int, text.split(":")))  # type: ignore[arg-type]
        return re.compile(_clock(clock, may_be_pm=text[0] != "0"), re.IGNORECASE)
    for month in _MONTHS:  # A day with no year.
        if found := re.fullmatch(rf"{month}\.? 0?(\d\d?){_TH}|0?(\d\d?){_TH} {month}", text, re.IGNORECASE):
            nth = f"0?{found[1] or found[2]}{_TH}"
            return re.compile(rf"\b(?:{month}\.?\s(?:the\s)?{nth}|{nth}\s(?:of\s)?{month})\b", re.IGNORECASE)
    readings = set()
    for form in _FORMATS if re.fullmatch(r"(?=.*\d{4})\w+[-/. ]\w+[-/., ]+[\d: ]+", text) else ():
        with contextlib.suppress(ValueError):
            readings.add(datetime.datetime.strptime(text, form))
    if len(readings) != 1:
        return None
    [when] = readings
    day, month, year = f"0?{when.day}", f"0?{when.month}", f"{when.year}"
    nth, name, any_year = (
        f"{day}{_TH}",
        rf"{_MONTHS[when.month - 1]}\.?",
        f"(?:{year[:-2]})?{year[-2:]}",
    )
    # 4/3/2024 is read as April 3. The day may come first where it cannot be a month, or before a dot.
    day_first = "[-/.]" if when.day > 12 else r"\."
    spellings = (
        f"{year}[-/.]{month}[-/.]{day}",
        rf"{name}\s(?:the\s)?{nth},?\s{year}",
        rf"{nth}\.?\s(?:of\s)?{name},?\s{year}",
        f"{day}-{name}-{any_year}",
        f"{month}[-/]{day}[-/]{any_year}",
        f"{day}{day_first}{month}{day_first}{any_year}",
        f"{year}年{month}月{day}日",
    )
    date = rf"(?<![\d/.-])(?:{'|'.join(spellings)})(?!\d)"
    if when.time() == datetime.time.min:
        return re.compile(date, re.IGNORECASE)
    hour = _clock(when)
    return re.compile(rf"{date}\D{{1,12}}{hour}|{hour}\D{{1,20}}{date}", re.IGNORECASE)


def _clock(when: datetime.datetime | datetime.time, may_be_pm: bool = False) -> str:
    minutes = f":{when.minute:02}" + (f":{when.second:02}" if when.second else "(?::00)?")
    half = rf"\s?{'p' if when.hour >= 12 else '[ap]' if may_be_pm else 'a'}\.?m\b"
    twelve_hour = f"0?{when.hour % 12 or 12}(?:{minutes}){'' if when.minute or when.second else '?'}{half}"
    return rf"(?<![\d:])(?:{twelve_hour}|0?{when.hour}{minutes}(?!:?\d|\s?[ap]\.?m\b))"
