"""Dates whose words are French, Portuguese, Spanish, German or Swahili."""

import unicodedata

_MONTHS = {
    "jan": "january janvier janeiro enero januari janner",
    "feb": "february fevrier fevereiro febrero februari",
    "mar": "march mars marco marzo marz maerz mrz machi",
    "apr": "april avril abril aprili",
    "may": "may maio mayo mei",
    "jun": "june juin junho junio juni",
    "jul": "july juillet julho julio julai",
    "aug": "august aout agosto agosti",
    "sep": "september septembre setembro septiembre setiembre septemba",
    "oct": "october octobre outubro octubre oktober oktoba",
    "nov": "november novembre novembro noviembre novemba",
    "dec": "december decembre dezembro diciembre dezember desemba",
}
_WEEKDAYS = (
    "lundi mardi mercredi jeudi vendredi samedi dimanche segunda terca quarta quinta sexta sabado domingo "
    "lunes martes miercoles jueves viernes montag dienstag mittwoch donnerstag freitag samstag sonntag "
    "jumatatu jumanne jumatano alhamisi ijumaa jumamosi jumapili"
)
_FILLERS = frozenset({"le", "er", "de", "del", "feira", "den", "o"})


def in_english(parts: list[str]) -> list[str]:
    """The numbers and words of a date, less its weekday. A month may be cut short, if only one starts so."""
    parts = [word for part in parts if (word := _plain(part)) not in _FILLERS]
    if len(parts) == 4 and any(day.startswith(parts[0]) for day in _WEEKDAYS.split()):
        del parts[0]
    return [_month(part) or part for part in parts]


def _plain(word: str) -> str:
    return "".join(each for each in unicodedata.normalize("NFKD", word.casefold()) if each.isalnum())


def _month(word: str) -> str:
    months = [
        month for month, names in _MONTHS.items() if any(name.startswith(word) for name in names.split())
    ]
    return months[0] if len(months) == 1 and len(word) >= 3 else ""
