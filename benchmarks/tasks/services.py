"""The held-out tasks: made-up services and their incidents. No wording is tuned on these."""

from typing import Literal, TypedDict

import ptc_notebook as ptc
from benchmarks.tasks.task import Task

# Service: language, replicas, team, errors today, latency (None where the probe times out).
_SERVICES = {
    "gateway": ("go", 12, "T-10", 148, 35),
    "billing": ("java", 6, "T-30", 17, None),
    "search": ("rust", 18, "T-20", 63, 120),
    "mailer": ("python", 3, "T-30", 205, 410),
    "catalog": ("java", 9, "T-20", 41, 85),
    "ledger": ("go", 4, "T-30", 8, 22),
    "thumbnails": ("python", 14, "T-10", 126, None),
    "scheduler": ("go", 5, "T-20", 29, 57),
}
_TEAMS = {"T-10": ("Lisbon", 13), "T-20": ("Nairobi", 21), "T-30": ("Toronto", 34)}
_INCIDENTS = [
    (f"INC-{410 + n}", list(_SERVICES)[n * 3 % 8], 4 + n * 13 % 47, "minor" if n % 3 == 1 else "major")
    for n in range(19)
]
_PAGE = 7


class Service(TypedDict):
    name: str
    language: Literal["go", "java", "python", "rust"]
    replicas: int
    team_id: str


class Errors(TypedDict):
    service: str
    count: int


class Team(TypedDict):
    id: str
    city: str
    engineers: int


class Incident(TypedDict):
    id: str
    service: str
    minutes: int
    severity: Literal["minor", "major"]


class Incidents(TypedDict):
    incidents: list[Incident]
    next_cursor: str | None


class Probe(TypedDict):
    service: str
    latency_ms: int


def _row(service: str) -> tuple[str, int, str, int, int | None]:
    if service not in _SERVICES:
        raise ptc.ToolError(f"Unknown service {service}.")
    return _SERVICES[service]


def list_services() -> list[str]:
    """The name of every service."""
    return list(_SERVICES)


def get_service(name: str) -> Service:
    """The language, replicas and owning team of one service."""
    language, replicas, team, _, _ = _row(name)
    return {"name": name, "language": language, "replicas": replicas, "team_id": team}


def count_errors(service: str) -> Errors:
    """How many errors one service logged today."""
    return {"service": service, "count": _row(service)[3]}


def get_team(team_id: str) -> Team:
    """The city and size of one team."""
    if team_id not in _TEAMS:
        raise ptc.ToolError(f"Unknown team {team_id}.")
    city, engineers = _TEAMS[team_id]
    return {"id": team_id, "city": city, "engineers": engineers}


def list_incidents(cursor: str | None = None) -> Incidents:
    """One page of incidents. Pass next_cursor to get the next page; it is null on the last."""
    start = int(cursor or 0)
    rows = _INCIDENTS[start : start + _PAGE]
    incidents = [dict(zip(Incident.__annotations__, row, strict=True)) for row in rows]
    return {
        "incidents": incidents,
        "next_cursor": str(start + _PAGE) if start + _PAGE < len(_INCIDENTS) else None,
    }


def probe(service: str) -> Probe:
    """Sends one request to a service and measures its latency."""
    if (latency := _row(service)[4]) is None:
        raise ptc.ToolError("The probe timed out.")
    return {"service": service, "latency_ms": latency}


TOOLS = [list_services, get_service, count_errors, get_team, list_incidents, probe]


_ANSWERING = [name for name, row in _SERVICES.items() if row[4] is not None]
TASKS = [
    Task("lookup", "How many replicas does the catalog service have?", [9]),
    Task("lookup", "How many engineers are in team T-20?", [21]),
    Task(
        "fan-out",
        "Which services logged more than 100 errors today?",
        ["gateway", "mailer", "thumbnails"],
        _SERVICES,
    ),
    Task("fan-out", "How many replicas are there in total, over all services?", [71]),
    Task("fan-out", "Which service logged the fewest errors today?", ["ledger"], _SERVICES),
    Task("join", "In which city is the team that owns mailer?", ["Toronto"], ["Lisbon", "Nairobi"]),
    Task("join", "How many errors did the services written in go log today, in total?", [185]),
    Task("join", "Which services are owned by a team in Lisbon?", ["gateway", "thumbnails"], _SERVICES),
    Task("paging", "How many major incidents are there?", [sum(row[3] == "major" for row in _INCIDENTS)]),
    Task("paging", "How many minutes did all incidents last, in total?", [sum(row[2] for row in _INCIDENTS)]),
    Task("failing tool", "For which services does the probe fail?", ["billing", "thumbnails"], _SERVICES),
    Task(
        "failing tool",
        "Of the services that answer the probe, which has the highest latency?",
        ["mailer"],
        _ANSWERING,
    ),
]
