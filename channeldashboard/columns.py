"""Kinds of column that several tables have."""

from collections.abc import Mapping
from typing import Any

from django.template.defaultfilters import capfirst, yesno
from horizon import tables
from horizon.utils.filters import timesince_sortable


def yes_or_no(field: str, title: str) -> Any:
    return tables.Column(field, verbose_name=title, filters=(yesno, capfirst))


def time_since(field: str, title: str) -> Any:
    filters = (timesince_sortable,)
    return tables.Column(field, verbose_name=title, filters=filters)


def labelled(field: str, title: str, labels: Mapping[str, str]) -> Any:
    choices = labels.items()
    return tables.Column(field, verbose_name=title, display_choices=choices)
