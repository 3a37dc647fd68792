"""The templates, and the policy under which a browser shows them."""

import base64
import hashlib
import json
import re
from functools import cache
from typing import Any

import jinja2
from markupsafe import Markup

from service.web import faults, gallery, numbers, visit
from wmdp_engine.explain.plain import band_digits
from wmdp_engine.explain.recommendation import TITLES, recommended

# A backtick inside a word or a quoted name is the user's own.
_FIELD = re.compile(r"(?<![\w'])`([^`]*)`(?!\w)")


def _with_code(text: str) -> Markup:
    """The engine quotes fields as `this`."""
    parts = enumerate(_FIELD.split(text))
    return Markup().join(Markup("<code>%s</code>") % part if i % 2 else part for i, part in parts)


def _sentence(text: str) -> Markup:
    """The engine's clauses begin in lower case, and have no full stop."""
    opening = text[:1].upper() if text[:1].isascii() else text[:1]
    return _with_code(opening + text[1:].removesuffix(".") + ".")


def _words(name: str) -> str:
    """The engine's `some_name[variable]`. The variable stays as its user spelled it."""
    own, bracket, variable = name.partition("[")
    return own.replace("_", " ").capitalize() + f" {bracket}{variable}".rstrip()


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("service.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals["band_digits"] = band_digits
_templates.globals["examples"] = gallery.examples
_templates.globals["visit"] = visit.current.get
_templates.globals["titles"] = TITLES
_templates.filters |= {
    "recommended": recommended,
    "about": numbers.about,
    "at_most": numbers.at_most,
    "at_least": numbers.at_least,
    "percent": numbers.percent,
    "label": numbers.label,
    "assignments": numbers.assignments,
    "limit": numbers.limit,
    "advised": lambda certificate: numbers.advised(certificate.sample_size, certificate.limits),
    "improved": numbers.improved,
    "held_out": numbers.held_out,
    "saved": numbers.saved,
    "sentence": _sentence,
    "with_code": _with_code,
    "cause": faults.cause,
    "grouped": "{:,}".format,
    "words": _words,
    "to_json": lambda value: json.dumps(value, ensure_ascii=False),
    "moment": lambda time: f"{time[:10]} {time[11:19]} UTC",
}


def render(template: str, **context: Any) -> str:
    return _templates.get_template(template).render(context)


@cache
def page_headers() -> dict[str, str]:
    """A page may load nothing from elsewhere, and run no script but those that are shipped."""
    scripts = " ".join(
        f"'sha256-{base64.b64encode(hashlib.sha256(render(name).encode()).digest()).decode()}'"
        for name in _templates.list_templates(extensions=["js"])
    )
    return {
        "Content-Security-Policy": (
            f"default-src 'none'; script-src {scripts}; style-src 'unsafe-inline'; "
            "img-src data:; connect-src 'self'; form-action 'self'; base-uri 'none'; "
            "frame-ancestors 'none'"
        ),
        "Cache-Control": "no-store",
    }
