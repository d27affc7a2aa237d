"""The Jinja2 templates beside this file."""

from urllib.parse import quote

import jinja2

_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader("cutecamp.cohort", "pages"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render(template: str, **values: object) -> str:
    return _ENVIRONMENT.get_template(template).render(**values)


def _duration(seconds: float) -> str:
    units = (("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1))
    unit, size = next((pair for pair in units if seconds >= pair[1]), units[-1])
    count = max(round(seconds / size, 1), 0.1)
    return f"{count:g} {unit}{'s' * (count != 1)}"


_ENVIRONMENT.filters.update(points=lambda x: f"{round(x, 2):g}", duration=_duration, url=quote)
