import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from nmtkit.data.dataset.plan import SOURCE_SLACK, BatchPlan, Position, micro_batches

LENGTHS = np.random.default_rng(0).integers(1, 40, (2000, 2), np.uint16)


def plan(lengths=LENGTHS, budget=500, seed=1, corpora=None):
    return BatchPlan(*lengths.T, batch_tokens=budget, seed=seed, corpora=corpora or [(len(lengths), 1)])


def updates(epoch):
    return [epoch[number].tolist() for number in range(len(epoch))]


@given(
    st.lists(st.tuples(st.integers(1, 60), st.integers(1, 60)), min_size=1, max_size=200), st.integers(1, 400)
)
def test_an_epoch_holds_each_pair_once_within_the_budget(sizes, budget):
    lengths = np.array(sizes, np.uint16)
    epoch = updates(plan(lengths, budget).epoch(0))
    assert sorted(itertools.chain(*epoch)) == list(range(len(sizes)))
    for pairs in epoch:
        sources, targets = (lengths[pairs] + 1).sum(axis=0)
        assert len(pairs) == 1 or (targets <= budget and sources <= SOURCE_SLACK * budget)


def test_updates_are_full_and_of_similar_length():
    epoch = updates(plan().epoch(0))
    assert np.median([(LENGTHS[pairs, 1] + 1).sum() for pairs in epoch]) > 470
    assert np.median([np.ptp(LENGTHS[pairs].max(axis=1)) for pairs in epoch]) <= 1


def test_the_plan_depends_on_seed_and_epoch_alone():
    used = plan()
    first = updates(used.epoch(0))
    assert updates(used.epoch(3)) == updates(plan().epoch(3)) != first
    assert updates(plan(seed=2).epoch(0)) != first


def test_any_position_continues_the_same_sequence():
    whole = list(itertools.islice(plan().updates(Position()), 200))
    assert whole[-1].following.epoch >= 1
    for before, after in itertools.pairwise(whole):
        assert next(plan().updates(before.following)).pairs.tolist() == after.pairs.tolist()


def test_corpus_weights_oversample_and_undersample():
    weighted = plan(corpora=[(1000, 0.25), (600, 2.5), (400, 0)])
    counts = [np.bincount(weighted.epoch(number).order, minlength=2000) for number in (0, 1)]
    for count in counts:
        assert [part.sum() for part in np.split(count, [1000, 1600])] == [250, 1500, 0]
        assert set(count[:1000]) == {0, 1} and set(count[1000:1600]) == {2, 3}
    assert (counts[0] != counts[1]).any()


@given(st.lists(st.integers(1, 50), max_size=100).map(sorted), st.integers(1, 300))
def test_micro_batches_cover_all_sentences_within_the_budget(widths, budget):
    parts = [widths[part] for part in micro_batches(widths, budget)]
    assert list(itertools.chain(*reversed(parts))) == widths
    assert all(len(part) == 1 or len(part) * max(part) <= budget for part in parts)
