"""Tiny random models, a tokenizer and data, made on the spot."""

import json
import random

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from whyrl.engine.device import Compute
from whyrl.engine.locate import locate
from whyrl.engine.weights import load_network

VOCABULARY = 300
WORDS = ["good", "bad", "cat", "dog", "red", "blue", "sun", "rain"]
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
WINDOWED = {"sliding_window": 6, "layer_types": ["sliding_attention", "full_attention"] * 2}
EXPERTS = {"num_experts_per_tok": 2}
ARCHITECTURES = {
    "llama": {},
    "qwen3": {"head_dim": 16},
    "gpt2": {},
    "gpt_neox": {},
    "mistral": {"sliding_window": 6},
    "gemma2": WINDOWED
    | {"head_dim": 8, "attn_logit_softcapping": 0.5, "final_logit_softcapping": 2.0},
    "gemma3_text": WINDOWED | {"head_dim": 8},
    "granite": {"logits_scaling": 3.0, "embedding_multiplier": 2.0, "attention_multiplier": 0.5},
    "cohere": {"logit_scale": 0.5},
    "gpt_oss": WINDOWED | EXPERTS | {"head_dim": 8, "num_local_experts": 4},
    "qwen2_moe": WINDOWED
    | EXPERTS
    | {"use_sliding_window": True, "num_experts": 4}
    | {"moe_intermediate_size": 16, "shared_expert_intermediate_size": 16},
    "phi3": {
        "original_max_position_embeddings": 16,
        "rope_parameters": {
            "rope_type": "longrope",
            "rope_theta": 100.0,
            "short_factor": [1.0] * 4,
            "long_factor": [4.0] * 4,
        },
    },
    "llama-dynamic": {
        "max_position_embeddings": 16,
        "rope_parameters": {"rope_type": "dynamic", "rope_theta": 100.0, "factor": 16.0},
    },
    "lfm2": {"layer_types": ["conv", "full_attention"] * 2},
    "qwen3_5_text": {"layer_types": ["linear_attention", "full_attention"] * 2, "head_dim": 32}
    | {"linear_key_head_dim": 8, "linear_value_head_dim": 8}
    | {"linear_num_key_heads": 2, "linear_num_value_heads": 2},
    "llama4_text": EXPERTS
    | {"attention_chunk_size": 6, "floor_scale": 4, "head_dim": 8}
    | {"num_local_experts": 4, "intermediate_size_mlp": 32},
    "bloom": {},
    "mamba": {"state_size": 4},
}


def tokenizer(template=TEMPLATE, words=WORDS):
    core = Tokenizer(models.BPE())
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=["<s>", "<|im_start|>", "<|im_end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    core.train_from_iterator([" " + " ".join(words)] * 9 + ["user assistant"] * 2, trainer)
    ends = {"eos_token": "<|im_end|>", "pad_token": "<|im_end|>"}
    return PreTrainedTokenizerFast(
        tokenizer_object=core, bos_token="<s>", add_bos_token=True, chat_template=template, **ends
    )


def config(architecture="llama", **changes):
    sizes = {
        "vocab_size": VOCABULARY,
        "hidden_size": 32,
        "intermediate_size": 48,
        "num_hidden_layers": 4,
        "num_attention_heads": 4,
        "max_position_embeddings": 256,
        "initializer_range": 0.15,
        "bos_token_id": 0,
        "eos_token_id": 2,
        "pad_token_id": 2,
    }
    if architecture not in ("gpt2", "gpt_neox", "bloom", "bert"):
        sizes["num_key_value_heads"] = 2
    if architecture == "mamba":
        del sizes["num_attention_heads"], sizes["num_key_value_heads"]
    settings = sizes | ARCHITECTURES.get(architecture, {}) | changes
    return AutoConfig.for_model(architecture.removesuffix("-dynamic"), **settings)


def save_model(folder, architecture="llama", *, seed=0, words=WORDS, template=TEMPLATE, **changes):
    torch.manual_seed(seed)
    AutoModelForCausalLM.from_config(config(architecture, **changes)).save_pretrained(folder)
    tokenizer(template, words).save_pretrained(folder)
    return folder


def network(folder, budget=None, dtype=torch.float32, beside=None):
    return load_network(locate(folder), Compute(torch.device("cpu"), dtype, budget), beside)


def plain_model(folder):
    return AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager").eval()


def plain_distributions(model, exchange, temperature=1.0):
    """[N, V] log-probabilities by transformers alone, one sequence at a time."""
    model(torch.tensor([[1]]))  # Dynamic RoPE forgets its last long sequence.
    logits = model(torch.tensor([exchange.ids])).logits[0, len(exchange.prompt) - 1 : -1]
    return (logits / temperature).log_softmax(-1)


def plain_logprobs(model, exchange, temperature=1.0):
    targets = torch.tensor(exchange.response, dtype=torch.long)[:, None]
    return plain_distributions(model, exchange, temperature).gather(1, targets)[:, 0]


def phrase(rng, words=4):
    return "".join(" " + rng.choice(WORDS) for _ in range(words))


def prompts(count=8):
    return [{"prompt": f"Say {n}", "category": WORDS[n % 2]} for n in range(count)]


def votes(count=160, seed=0):
    """The response with more of "good" and less of "bad" wins."""
    rng = random.Random(seed)
    rows = []
    for number in range(count):
        a, b = phrase(rng, rng.randint(3, 6)), phrase(rng, rng.randint(3, 6))
        lead = a.count("good") - a.count("bad") - b.count("good") + b.count("bad")
        choice = "a" if lead > 0 else "b" if lead < 0 else "tie"
        rows.append({"prompt": f"Say {number % 20}", "a": a, "b": b, "choice": choice})
    return rows


def reasoned_votes(count=600, seed=0):
    """Half of the voters want more "good" (tone), and half more "sun" (weather)."""
    rng = random.Random(seed)
    tastes = [
        ("tone", "good", "{} is good, {} is bad"),
        ("weather", "sun", "{} is sun, {} is rain"),
    ]
    rows = []
    while len(rows) < count:
        a, b = phrase(rng, 5), phrase(rng, 5)
        name, word, reason = rng.choice(tastes)
        if lead := a.count(word) - b.count(word):
            said = reason.format(*(("A1", "A2") if lead > 0 else ("A2", "A1")))
            vote = {"prompt": f"Say {len(rows) % 20}", "a": a, "b": b, "choice": "ab"[lead < 0]}
            rows.append(vote | {"dimensions": [name], "reason": said})
    return rows


def letters(completions, **_):
    """A reward that a random model can climb: the share of characters that are letters a to z."""
    return [sum("a" <= c <= "z" for c in text) / max(len(text), 1) for text in completions]


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def read_rows(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]
