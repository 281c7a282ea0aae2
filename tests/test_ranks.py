import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankscope.errors import InputError
from rankscope.ranks import RankSet

sets = st.sets(st.integers(0, 70))


def test_neighbours_fold_into_ranges():
    assert str(RankSet([9, 0, 1, 4, 6, 7, 8])) == "0-1,4,6-9"
    assert list(RankSet.parse(" [5-6, 0,1-1, 4-5] ")) == [0, 1, 4, 5, 6]


@given(sets)
def test_text_reads_back(ranks):
    assert list(RankSet.parse(str(RankSet(ranks)))) == sorted(ranks)


@given(sets, sets)
def test_it_behaves_like_a_set(left, right):
    a, b = RankSet(left), RankSet(right)
    assert (set(a | b), set(a & b)) == (left | right, left & right)
    assert (set(a - b), a <= b) == (left - right, left <= right)
    assert (len(a), a.lowest, 3 in a) == (len(left), min(left, default=-1), 3 in left)


@pytest.mark.parametrize("text", ["3-1", "a", "1,,2", "-1", "0-9999999999"])
def test_nonsense_is_refused(text):
    with pytest.raises(InputError):
        RankSet.parse(text)
