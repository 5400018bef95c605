"""Kinds of column that several tables have."""

from collections.abc import Mapping, Sequence
from typing import Any

from django.template import loader
from django.template.defaultfilters import capfirst, yesno
from horizon import tables
from horizon.utils.filters import timesince_sortable


def folded(lines: Sequence[str], shown: int) -> Any:
    """Return a cell whose lines after the first few unfold at a click."""
    context = {"first": lines[:shown], "others": lines[shown:]}
    return loader.render_to_string("channels/_folded.html", context)


def yes_or_no(field: str, title: str) -> Any:
    return tables.Column(field, verbose_name=title, filters=(yesno, capfirst))


def time_since(field: str, title: str) -> Any:
    filters = (timesince_sortable,)
    return tables.Column(field, verbose_name=title, filters=filters)


def labelled(field: str, title: str, labels: Mapping[str, str]) -> Any:
    choices = labels.items()
    return tables.Column(field, verbose_name=title, display_choices=choices)
