"""Which objects a list holds: label and field selectors, and pages."""

import base64
import re
from collections.abc import Mapping

from django.db.models import Q, QuerySet, Value
from django.db.models.functions import StrIndex
from django.db.models.lookups import GreaterThan
from rest_framework.request import Request

from bootstrap_api.actions.registry import Kind
from bootstrap_api.api import parameters
from bootstrap_api.errors import Refusal
from bootstrap_api.models import ApiObject

_TERMS = 200
_SELECTOR_CHARACTERS = 8192
_KEY, _VALUE = r"[A-Za-z0-9][-A-Za-z0-9_./]*+", r"[-A-Za-z0-9_.]*+"
_LABEL_TERM = re.compile(
    rf"\s*+(?:!\s*+(?P<absent>{_KEY})|(?P<key>{_KEY})"
    rf"(?:\s*+(?P<sign>==|=|!=)\s*+(?P<value>{_VALUE})|\s++(?P<word>in|notin)\s*+\((?P<values>[-\w.,\s]*+)\))?)"
    r"\s*+(?:,(?=.)|\Z)",
    re.ASCII,
)
_FIELD_TERM = re.compile(r"\s*([\w.]+)\s*(==|=|!=)([^\0]*)")


def select(kind: Kind, namespace: str | None, request: Request) -> QuerySet[ApiObject]:
    rows = kind.model._default_manager.order_by("namespace", "name")
    labels, fields = (request.query_params.get(name, "") for name in ("labelSelector", "fieldSelector"))
    if len(labels + fields) > _SELECTOR_CHARACTERS or (labels + fields).count(",") > _TERMS:
        raise Refusal(
            f"A selector is over the limit of {_TERMS} terms or {_SELECTOR_CHARACTERS:,} characters."
        )
    columns = {"metadata.name": "name", "metadata.namespace": "namespace", **kind.selectable}
    rows = rows.filter(_match_labels(labels.strip()), _match_fields(fields, columns))
    return rows if namespace is None else rows.filter(namespace=namespace)


def read_page(rows: QuerySet[ApiObject], request: Request) -> tuple[list[ApiObject], str]:
    """The objects, and the token for the next page if there is one."""
    limit = parameters.whole_number(request, "limit")
    if token := request.query_params.get("continue"):
        namespace, name = _read_token(token)
        rows = rows.filter(Q(namespace__gt=namespace) | Q(name__gt=name), namespace__gte=namespace)
    page = list(rows[: limit + 1] if limit else rows)
    if not limit or len(page) <= limit:
        return page, ""
    last = page[limit - 1]
    return page[:limit], base64.urlsafe_b64encode(f"{last.namespace}/{last.name}".encode()).decode()


def _read_token(token: str) -> tuple[str, str]:
    try:
        namespace, name = base64.urlsafe_b64decode(token).decode().replace("\0", "").split("/")
    except ValueError:
        raise Refusal("?continue= is not a token that a list gave.") from None
    return namespace, name


def _has(text: str) -> Q:
    return Q(GreaterThan(StrIndex("label_text", Value(text)), 0))  # SQLite's LIKE ignores case


def _match_labels(selector: str) -> Q:
    matches, position = Q(), 0
    while position < len(selector):
        if not (term := _LABEL_TERM.match(selector, position)):
            raise Refusal(f"?labelSelector= cannot be read from character {position + 1} on.")
        position, key = term.end(), term["key"] or term["absent"]
        if term["sign"] or term["word"]:
            values = [term["value"]] if term["sign"] else term["values"].split(",")
            found = Q(*(_has(f",{key}={value.strip()},") for value in values), _connector=Q.OR)
        else:
            found = _has(f",{key}=")
        matches &= ~found if term["absent"] or term["sign"] == "!=" or term["word"] == "notin" else found
    return matches


def _match_fields(selector: str, columns: Mapping[str, str]) -> Q:
    matches = Q()
    for text in filter(None, selector.split(",")):
        term = _FIELD_TERM.fullmatch(text)
        if not term or term[1] not in columns:
            raise Refusal(f"?fieldSelector= takes FIELD=VALUE or FIELD!=VALUE, for {', '.join(columns)}.")
        found = Q(**{columns[term[1]]: term[3].strip()})
        matches &= ~found if term[2] == "!=" else found
    return matches
