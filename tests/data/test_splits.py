from itertools import chain, islice

from whyrl.data.splits import batches, hold_out, nth_batch

ITEMS = [(prompt, number) for prompt in range(10) for number in range(3)]


def prompt(item):
    return item[0]


def test_no_prompt_is_on_both_sides_of_the_split():
    train, held = hold_out(ITEMS, prompt, 0.2, seed=0)
    assert sorted(train + held) == ITEMS
    assert len(held) == 6
    assert not set(map(prompt, train)) & set(map(prompt, held))


def test_a_single_prompt_is_trained_on():
    assert hold_out(ITEMS[:3], prompt, 0.9, seed=0)[1] == []


def test_each_epoch_holds_every_item_once_in_a_new_order():
    stream = batches(ITEMS, prompt, 7, seed=0)
    first, second = (list(chain(*islice(stream, 5))) for _ in range(2))
    assert sorted(first) == sorted(second) == ITEMS
    assert first != second


def test_rollout_batches_use_every_prompt_before_repeating_one():
    stream = list(chain(*(nth_batch(range(5), 7, step, seed=0) for step in range(1, 6))))
    assert [sorted(stream[n : n + 5]) for n in range(0, 35, 5)] == [[0, 1, 2, 3, 4]] * 7
