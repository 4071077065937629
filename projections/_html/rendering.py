"""The templates. Every value that they print is escaped, and has its control characters spelled out."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from projections._cost import cost_words, dollars
from projections._diff.files import difference_words
from projections._history.fold import ERASED
from projections._history.people import authenticated, who
from projections._html import wording
from projections._learning.compared import basis_words, figure_rows
from projections._query.ids import short
from projections._receipt import words
from projections._receipt.watching import shown_target, some

STATIC = Path(__file__).with_name("static")
STYLES = ("base.css", "pages.css", "pictures.css", "figures.css", "inbox.css")

_FILTERS: tuple[Callable[..., Any], ...] = (
    *(wording.as_json, wording.as_line, wording.as_text, wording.clip, wording.exact, short),
    *(wording.amount, wording.count, wording.duration, wording.percent, wording.rate, wording.when, dollars),
)
_FUNCTIONS: tuple[Callable[..., Any], ...] = (
    *(wording.between, wording.file_url, wording.look, authenticated, who, shown_target, some),
    *(words.claim_words, words.contradiction, words.effect_word, words.measurement_notes, words.shared_words),
    *(basis_words, cost_words, difference_words, figure_rows),
)


def _printed(value: Any) -> Any:
    if value is None:
        return ""
    return wording.visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_printed,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update({function.__name__: function for function in _FILTERS})
    environment.globals.update({function.__name__: function for function in _FUNCTIONS})
    environment.globals.update(BETWEEN_CALLS=words.BETWEEN_CALLS, ERASED=ERASED, STYLES=STYLES)
    return environment


def render(template: str, **context: Any) -> str:
    return _environment().get_template(template).render(context)
