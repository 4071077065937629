import json
import uuid
from datetime import UTC, datetime

import pytest
from freezegun import freeze_time
from hypothesis import given
from hypothesis import strategies as st

from ledger import _clock as clock
from ledger._content.values import MAX_DEPTH, NotStorableError, snapshot
from ledger._domain.text import LABEL_LENGTH, label
from ledger._domain.times import moment, stamp

any_text = st.text(st.characters())
json_like = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | any_text,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(any_text | st.integers(), inner, max_size=4),
)


@given(json_like)
def test_a_value_is_stored_exactly_or_refused(value):
    try:
        frozen = snapshot(value)
    except NotStorableError as refusal:
        assert any(word in refusal.problem for word in ("NaN", "infinite", "64 bits", "surrogate", "keys must"))
    else:
        assert repr(frozen.value()) == repr(json.loads(frozen.json)) == repr(value)


def test_a_shared_container_counts_at_its_deepest_place():
    shared = deep = [[1]]
    for _ in range(MAX_DEPTH - 2):
        deep = [deep]

    assert snapshot(deep).value() == deep
    with pytest.raises(NotStorableError, match="deeper"):
        snapshot([shared, deep])


@given(any_text)
def test_a_label_is_short_printable_and_stable(text):
    shown = label(text * 30)

    assert shown.isprintable() and len(shown) <= LABEL_LENGTH
    assert label(shown) == shown


def test_long_labels_that_start_alike_stay_apart():
    assert label("x" * 300 + "a") != label("x" * 300 + "b")


@given(st.datetimes(timezones=st.just(UTC)))
def test_stamps_have_a_fixed_width_and_read_back(when):
    assert len(stamp(when)) == 27
    assert moment(stamp(when)) == when


@freeze_time("2026-03-04 05:06:07")
def test_the_clock_gives_stamps_and_version_7_ids():
    made = uuid.UUID(clock.new_id())

    assert clock.now() == "2026-03-04T05:06:07.000000Z"
    assert (made.version, made.variant) == (7, uuid.RFC_4122)
    assert made.int >> 80 == datetime(2026, 3, 4, 5, 6, 7, tzinfo=UTC).timestamp() * 1000
