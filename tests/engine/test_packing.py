import torch
from hypothesis import given
from hypothesis import strategies as st

from whyrl.engine.packing import Exchange, pack
from whyrl.engine.traits import Traits, Window

PACKABLE = Traits((Window(),))
CPU = torch.device("cpu")
tokens = st.lists(st.integers(0, 2), max_size=6).map(tuple)
exchanges = st.lists(st.builds(Exchange, tokens.filter(bool), tokens), min_size=1, max_size=12)


def packs_of(batch, budget, traits=PACKABLE):
    return pack(dict(enumerate(batch)), budget, traits, CPU)


def test_a_prompt_a_system_message_and_a_repeated_response_are_held_once():
    batch = [Exchange((1, 2, 3), (7, 8)), Exchange((1, 2, 4), (9,)), Exchange((1, 2, 3), (6,))] * 2
    (only,) = packs_of(batch, 100)
    assert only.ids.tolist() == [[1, 2, 3, 6, 7, 8, 4, 9]]
    assert only.positions.tolist() == [[0, 1, 2, 3, 3, 4, 2, 3]]


@given(exchanges, st.integers(1, 30))
def test_each_token_sees_exactly_the_tokens_before_it_in_its_own_sequence(batch, budget):
    for each in packs_of(batch, budget):
        for member, path in zip(each.members, each.paths, strict=True):
            assert tuple(each.ids[0, path].tolist()) == batch[member].ids
            for position, token in enumerate(path.tolist()):
                seen = [j for j in range(token + 1) if token < each.reach[j]]
                assert seen == path[: position + 1].tolist()
                assert each.positions[0, token] == position


@given(exchanges, st.integers(1, 30), st.sampled_from([PACKABLE, Traits(None)]))
def test_every_exchange_is_packed_once_within_the_budget(batch, budget, traits):
    packs = packs_of(batch, budget, traits)
    assert sorted(member for each in packs for member in each.members) == list(range(len(batch)))
    assert all(each.ids.numel() <= budget or len(each.members) == 1 for each in packs)


@given(exchanges, st.integers(1, 30))
def test_a_prompt_that_is_split_has_its_packs_to_itself(batch, budget):
    prompts = [{exchange.prompt for exchange in each.exchanges} for each in packs_of(batch, budget)]
    for prompt in set.union(*prompts):
        holders = [own for own in prompts if prompt in own]
        assert len(holders) == 1 or all(own == {prompt} for own in holders)


def test_a_sequence_past_the_rope_switch_runs_alone():
    batch = [Exchange((1,), (2,)), Exchange((1,), (3,)), Exchange((1,), (4, 5, 6))]
    packs = packs_of(batch, 100, Traits((Window(),), rope_switch=3))
    assert [each.members for each in packs] == [[0, 1], [2]]


def test_a_system_message_that_each_pack_repeats_leaves_no_small_last_pack():
    system = tuple(range(100, 130))
    batch = [Exchange((*system, row), tuple(range(69))) for row in range(16)]
    assert [len(each.members) for each in packs_of(batch, 1024)] == [8, 8]
