"""Tiny Hugging Face models with random weights, built without the network."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from tests.tiny import WORDS

PAD, END, OPEN, CLOSE = range(4)
CHAT_ML = (
    "{% for m in messages %}<|open|>{{ m.role }}\n{{ m.content }}<|close|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|open|>assistant\n{% endif %}"
)
_TEXT = " ".join([*WORDS, "User: Assistant: System:", "\nuser\nassistant\nsystem"])
_SPECIAL = {"pad_token_id": PAD, "eos_token_id": END}
WITH_TEMPLATE = ("llama", "gemma2", "gemma3_text", "phi3", "mistral3", "mixtral")
WITH_ENCODER = ("t5", "bart")
WITH_TOWER = {"mistral3": ("mistral", "pixtral"), "paligemma": ("gemma", "siglip_vision_model")}
SHORT_ROPE = 25  # no width that padding rounds up to
_LLAMA = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "bos_token_id": None,
}
_BART_SIDE = {"layers": 1, "attention_heads": 2, "ffn_dim": 64}
_FACTORS = {"short_factor": [1.0] * 8, "long_factor": [8.0] * 8}
_CONFIGS = {
    "llama": _LLAMA,
    "gemma2": _LLAMA | {"head_dim": 16, "final_logit_softcapping": 0.5},
    "gemma3_text": _LLAMA | {"head_dim": 16},
    "falcon_h1": _LLAMA
    | {"head_dim": 16, "mamba_d_ssm": 32, "mamba_n_heads": 2, "mamba_d_head": 16}
    | {"mamba_d_state": 4, "mamba_chunk_size": 16},
    "phi3": _LLAMA
    | {"initializer_range": 0.2, "original_max_position_embeddings": SHORT_ROPE}
    | {"rope_parameters": {"rope_type": "longrope", **_FACTORS}},
    "mixtral": _LLAMA | {"num_local_experts": 2},
    "gpt_neox": {k: v for k, v in _LLAMA.items() if k != "num_key_value_heads"},
    "mamba": {"hidden_size": 32, "num_hidden_layers": 1, "state_size": 4},
    "bart": {"d_model": 32, "max_position_embeddings": 96, "decoder_start_token_id": END}
    | {f"{side}_{key}": n for side in ("encoder", "decoder") for key, n in _BART_SIDE.items()},
    # Learnt positions, dropout, and no chat template.
    "gpt2": {"n_embd": 32, "n_layer": 1, "n_head": 2, "n_positions": 96, "bos_token_id": END},
    "t5": {
        "d_model": 32,
        "d_kv": 16,
        "d_ff": 64,
        "num_layers": 1,
        "num_heads": 2,
        "dropout_rate": 0.02,
        "decoder_start_token_id": PAD,
    },
}


def tokeniser(template=None, appends_end=False, texts=()):
    """Byte-level BPE, so it spells any text. The words of `texts` are a token each."""
    core = Tokenizer(models.BPE())
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    teacher = trainers.BpeTrainer(
        vocab_size=512,
        special_tokens=["<pad>", "</s>", "<|open|>", "<|close|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    core.train_from_iterator([_TEXT, *texts], teacher)
    if appends_end:
        core.post_processor = processors.TemplateProcessing("$A </s>", None, [("</s>", END)])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, pad_token="<pad>", eos_token="</s>", chat_template=template
    )


@cache
def shipped():
    """The templates that TRL ships, by name, without its variants for masking."""
    files = sorted(Path(find_spec("trl").origin).parent.glob("chat_templates/*.jinja"))
    return {each.stem: each.read_text() for each in files if "training" not in each.name}


def auto_class(kind):
    if kind in WITH_ENCODER:
        return transformers.AutoModelForSeq2SeqLM
    if kind in WITH_TOWER:
        return transformers.AutoModelForImageTextToText
    return transformers.AutoModelForCausalLM


def write_network(folder, kind, texts=(), **changes):
    spelling = tokeniser(CHAT_ML if kind in WITH_TEMPLATE else None, kind in WITH_ENCODER, texts)
    own = {"vocab_size": len(spelling), **_SPECIAL, **_CONFIGS.get(kind, _LLAMA), **changes}
    if kind in WITH_TOWER:
        text, vision = ({"model_type": name, "head_dim": 16} for name in WITH_TOWER[kind])
        own = {
            "text_config": own | text,
            "vision_config": _LLAMA | vision,
            "dtype": own.get("dtype"),
        }
    config = transformers.AutoConfig.for_model(kind, **own)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        auto_class(kind).from_config(config).save_pretrained(folder)
    spelling.save_pretrained(folder)
    return folder
