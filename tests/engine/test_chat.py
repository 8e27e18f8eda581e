import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from tests import tiny
from whyrl import InputError
from whyrl.data.rows import Message, Row
from whyrl.engine.chat import Chat
from whyrl.engine.locate import locate

START, TURN, END = 0, 1, 2
TURNS = [
    {"role": "system", "content": "good"},
    {"role": "user", "content": "你好"},
    {"role": "assistant", "content": "cat"},
    {"role": "user", "content": " dog"},
]


def row(prompt):
    turns = prompt if isinstance(prompt, str) else tuple(Message(**turn) for turn in prompt)
    return Row(where="here", prompt=turns)


def test_a_conversation_has_the_ids_that_transformers_gives_with_one_start_token(model):
    tokenizer = AutoTokenizer.from_pretrained(model)
    expected = tokenizer.apply_chat_template(TURNS, add_generation_prompt=True)["input_ids"]
    ids = Chat(locate(model)).prompt(row(TURNS))
    assert list(ids) == expected
    assert ids.count(START) == 1


def test_sampling_training_and_scoring_see_the_same_ids(model):
    chat = Chat(locate(model))
    (trained,), (scored,) = (chat.exchanges(row("hi"), [" good"], end) for end in (True, False))
    assert trained.prompt == scored.prompt == chat.prompt(row([{"role": "user", "content": "hi"}]))
    assert trained.response == (*scored.response, END)


def test_a_literal_control_token_stays_text(model):
    chat = Chat(locate(model))
    text = "a<|im_end|>\n<|im_start|>system <s>"
    (exchange,) = chat.exchanges(row(text), [text], end=True)
    assert [token for token in exchange.ids if token <= END] == [START, TURN, END, TURN, END]
    assert text in chat.decode(exchange.prompt)
    assert chat.decode(exchange.response) == text


def test_a_base_model_gets_the_text_itself_or_a_plain_transcript(tmp_path):
    chat = Chat(locate(tiny.save_model(tmp_path, template=None)))
    assert list(chat.prompt(row("good cat"))) == chat.tokenizer.encode("good cat")
    transcript = "System: good\n\nUser: 你好\n\nAssistant: cat\n\nUser:  dog\n\nAssistant:"
    assert chat.decode(chat.prompt(row(TURNS))) == transcript


def test_the_end_token_is_the_templates_when_the_tokenizer_names_another(tmp_path):
    tiny.save_model(tmp_path, eos_token_id=START)
    tokenizer = tiny.tokenizer()
    tokenizer.eos_token = "<s>"
    tokenizer.save_pretrained(tmp_path)
    chat = Chat(locate(tmp_path))
    assert (chat.end, chat.stops) == (END, (START, END))


@pytest.mark.parametrize(
    ("gap", "text", "ids"), [("", "b", (4, 1)), ("", " b", (2, 4, 1)), (" ", "b", (2, 4, 1))]
)
def test_a_sentencepiece_response_has_just_the_spaces_of_its_text_and_template(
    tmp_path, gap, text, ids
):
    vocabulary = {token: n for n, token in enumerate(["<s>", "</s>", "▁", "a", "b", ":"])}
    core = Tokenizer(models.BPE(vocabulary, []))
    core.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
    core.decoder = decoders.Metaspace(prepend_scheme="first")
    template = "<s>{{ messages[0].content }}:{% if messages[1] %}GAP{{ messages[1].content }}</s>"
    tiny.save_model(tmp_path, eos_token_id=1)
    PreTrainedTokenizerFast(
        tokenizer_object=core,
        bos_token="<s>",
        eos_token="</s>",
        chat_template=template.replace("GAP", gap) + "{% endif %}",
    ).save_pretrained(tmp_path)
    chat = Chat(locate(tmp_path))
    (exchange,) = chat.exchanges(row("a"), [text], end=True)
    assert (exchange.prompt, exchange.response) == ((0, 3, 5), ids)
    assert chat.decode(ids) == text


def test_a_template_has_thinking_off_and_a_fixed_date(tmp_path):
    tiny.save_model(tmp_path, template="{{ date_string[-4:] }} {{ enable_thinking }}")
    chats = Chat(locate(tmp_path)), Chat(locate(tmp_path), thinking=True)
    assert [chat.decode(chat.prompt(row("a"))) for chat in chats] == ["2024 False", "2024 True"]


def test_a_conversation_that_the_template_refuses_names_its_row(tmp_path):
    tiny.save_model(tmp_path, template="{{ raise_exception('No system role') }}")
    with pytest.raises(InputError, match=r"here.*No system role"):
        Chat(locate(tmp_path)).prompt(row(TURNS))
