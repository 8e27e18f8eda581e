"""Time a GRPO step with default layers on two hybrid architectures, which cannot be packed.

The models have random weights and SmolLM2's tokenizer. A Llama has the same sizes.
"""

import argparse
import tempfile
from pathlib import Path
from statistics import median

from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
from whyrl_side import train
from workloads import MODEL

from whyrl.runs.folder import Run

SIZES = {"hidden_size": 512, "intermediate_size": 1536, "num_hidden_layers": 16}
SIZES |= {"num_attention_heads": 8, "num_key_value_heads": 2, "vocab_size": 49152}
ARCHITECTURES = {
    "llama": {},
    "lfm2": {"layer_types": ["conv", "conv", "conv", "full_attention"] * 4}
    | {"block_auto_adjust_ff_dim": False},
    "qwen3_5_text": {"layer_types": (["linear_attention"] * 3 + ["full_attention"]) * 4}
    | {"head_dim": 64, "linear_key_head_dim": 64, "linear_value_head_dim": 64}
    | {"linear_num_key_heads": 8, "linear_num_value_heads": 8},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="folder with chat.jsonl.gz and tldr.jsonl.gz")
    parser.add_argument("--only", nargs="+", choices=ARCHITECTURES, default=ARCHITECTURES)
    options = parser.parse_args()
    for name in options.only:
        with tempfile.TemporaryDirectory() as folder:
            config = AutoConfig.for_model(name, **SIZES, **ARCHITECTURES[name])
            AutoModelForCausalLM.from_config(config).save_pretrained(model := Path(folder, name))
            AutoTokenizer.from_pretrained(MODEL).save_pretrained(model)
            for workload in ("grpo-chat", "grpo-tldr"):
                run = train(
                    workload, options.data, "4", folder, "auto", model=model, train_layers=4
                )
                seconds = median(line["seconds"] for line in Run(Path(run["run"])).metrics()[1:])
                print(f"{name}, {workload}: {seconds:.1f} s a step", flush=True)


if __name__ == "__main__":
    main()
