"""Most writes have one of a few shapes, and on either engine one statement made for the shape is the fastest commit."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count, islice
from typing import Any, Generic, NamedTuple, TypeVar

from ledger._domain.event import Absent
from ledger._store.mapper import Row

T = TypeVar("T")
_MOST_SHAPES, _MOST_VALUES, _USES_BEFORE_IT_PAYS = 32, 64, 8


class RowSlots(NamedTuple):
    event: list[int]
    """Originator id, version, topic and envelope."""
    keys: list[int]
    body: int | None


class Slots(NamedTuple):
    """Where each part of a write stands among its values, counting from 1."""

    absent: list[list[int]]
    rows: list[RowSlots]
    width: int


class Shapes(Generic[T]):
    def __init__(self, make_statement: Callable[[Slots], T]) -> None:
        self._make_statement = make_statement
        self._statements: dict[tuple[int, ...], T] = {}
        self._uses: dict[tuple[int, ...], int] = {}

    def fit(self, rows: Sequence[Row], absent: Absent) -> tuple[T | None, list[Any]]:
        """The statement for this write, if its shape keeps coming, and the values to give it."""
        values: list[Any] = []
        counts = [len(absent)]
        for event in absent:
            values += event
        for originator_id, version, topic, state, body, keys in rows:
            values += (originator_id, version, topic, state)
            values += keys
            if body is None:
                counts.append(2 * len(keys))
            else:
                values.append(body)
                counts.append(2 * len(keys) + 1)
        shape = tuple(counts)
        return self._statements.get(shape) or self._learn(shape, len(values)), values

    def _learn(self, shape: tuple[int, ...], width: int) -> T | None:
        if width > _MOST_VALUES or len(self._statements) == _MOST_SHAPES:
            return None
        if len(self._uses) > 32 * _MOST_SHAPES:
            self._uses.clear()
        self._uses[shape] = self._uses.get(shape, 0) + 1
        if self._uses[shape] < _USES_BEFORE_IT_PAYS:
            return None
        numbers = count(1)
        absent = [_take(numbers, 2) for _ in range(shape[0])]
        rows = [
            RowSlots(_take(numbers, 4), _take(numbers, n // 2), next(numbers) if n % 2 else None) for n in shape[1:]
        ]
        statement = self._statements[shape] = self._make_statement(Slots(absent, rows, width))
        return statement


def _take(numbers: Iterator[int], how_many: int) -> list[int]:
    return list(islice(numbers, how_many))
