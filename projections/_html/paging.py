"""Showing a long list a page at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Page(Generic[T]):
    items: Sequence[T]
    number: int
    pages: int
    skipped: int
    total: int


def page_of(items: Sequence[T], number: int, size: int) -> Page[T]:
    """A number beyond either end gives the nearest page, since a list can shrink under its reader."""
    pages = max(1, -(-len(items) // size))
    number = min(max(number, 1), pages)
    skipped = (number - 1) * size
    return Page(items[skipped : skipped + size], number, pages, skipped, len(items))
