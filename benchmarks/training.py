"""Updates through the real `Trainer`, against plain padded fp32 PyTorch on the same batches."""

import copy
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch
from torch import nn

from benchmarks.timing import Figures, alternate, in_new_process, peak_gb, seconds
from ray_amcl.config.curriculum import TEXT_ATTRIBUTES
from ray_amcl.config.loading import load_config
from ray_amcl.config.models import MODELS
from ray_amcl.corpus.pairs import Pairs
from ray_amcl.preparation.preparation import prepare
from ray_amcl.training.allocator import keep_freed_memory
from ray_amcl.training.trainer import Trainer
from tests.plain.dialogwae import PlainDialogWae
from tests.plain.seq2seq import PlainSeq2Seq, plain_update
from tests.plain.transformer import PlainTransformer

# Four curricula that admit everything at once: the real sampler, and random batches.
RANDOM_BATCHES = {
    "curriculum.policy": "random",
    "curriculum.attributes": TEXT_ATTRIBUTES,
    "curriculum.start": 1,
}
EVEN = np.full(4, 0.25)
WHOLE_TEXT = {"data.history": 3, "model.vocabulary": 20_000, "model.max_words": 128}
SMALL = {"model": {"embedding": 128, "hidden": 256}, "train.batch_size": 64}
PAPER = {"model": {"embedding": 300, "hidden": 512, "layers": 2}, "train.batch_size": 128}
GEMM = 2048

Update = Callable[[Pairs], object]


def small(corpus: Path) -> Figures:
    return _compare("train_speedup_small", corpus, SMALL | WHOLE_TEXT, _plain_seq2seq, turns=11)


def paper(corpus: Path) -> Figures:
    return _compare("train_speedup_paper", corpus, PAPER | WHOLE_TEXT, _plain_seq2seq, turns=3)


def transformer(corpus: Path) -> Figures:
    model = {"name": "transformer", "embedding": 512, "hidden": 512, "layers": 6, "heads": 8}
    settings = {"model": model, "train.batch_size": 32} | WHOLE_TEXT
    return _compare(
        "transformer_speedup",
        corpus,
        settings,
        lambda ours: _descending(PlainTransformer(ours)),
        turns=3,
    )


def wae(corpus: Path) -> Figures:
    settings = {"base": "lei2020", "model.name": "dialogwae"}
    return _compare("wae_speedup", corpus, settings, lambda ours: PlainDialogWae(ours).update, 5)


def allocator(corpus: Path) -> Figures:
    """What the commands gain by keeping freed memory. The parts above go without, on both sides."""
    spent = [in_new_process(_small_steps, corpus, keep)["seconds"] for keep in (False, True) * 2]
    return {"allocator_speedup": sum(spent[::2]) / sum(spent[1::2])}


def _small_steps(corpus: Path, keep: bool) -> Figures:
    if keep:
        keep_freed_memory()
    trainer = _warm_trainer(corpus, SMALL | WHOLE_TEXT, "auto", 10)
    return {"seconds": seconds(lambda: trainer.train(EVEN, 20))}


def _plain_seq2seq(ours: Any) -> Update:
    return _descending(PlainSeq2Seq(ours.settings, len(ours.encoding.vocabulary)))


def _descending(plain: nn.Module) -> Update:
    return partial(plain_update, plain, torch.optim.Adam(plain.parameters()))


def _compare(
    key: str, corpus: Path, settings: dict[str, Any], baseline: Callable[[Any], Update], turns: int
) -> Figures:
    """`key` is the speed-up at `train.precision: auto`, and `key_fp32` that in fp32."""
    size = key.replace("train_speedup_", "").removesuffix("_speedup")
    ours = _warm_trainer(corpus, settings, "auto", turns)
    memory = peak_gb()  # before the baseline has taken any
    sides: dict[str, Callable[[], object]] = {"auto": partial(ours.train, EVEN, 1)}
    if ours.hardware.bf16:
        sides["fp32"] = partial(_warm_trainer(corpus, settings, "fp32", turns).train, EVEN, 1)

    batches, plain = _next_batches(ours, turns), baseline(ours.model)
    plain(batches[0])
    waiting: Iterator[Pairs] = iter(batches)
    sides["plain"] = lambda: plain(next(waiting))
    for name in sides.keys() - {"plain"}:
        lower = name == "auto" and ours.hardware.bf16
        square = torch.randn(GEMM, GEMM).to(torch.bfloat16 if lower else torch.float32)
        sides[f"gemm_{name}"] = partial(torch.mm, square, square)
        sides[f"gemm_{name}"]()
    times = alternate(sides, turns)

    tokens = median(len(ours.model.responses(pairs).outputs) for pairs in batches)
    figures = {
        "precision": "bf16" if ours.hardware.bf16 else "fp32",
        key: times["plain"] / times["auto"],
        f"{key}_fp32": times["plain"] / times.get("fp32", times["auto"]),
        f"tokens_per_second_{size}": tokens / times["auto"],
        f"memory_gb_{size}": memory,
    }
    if type(ours.config.model) is MODELS["seq2seq"]:
        operations = median(_operations(ours.model, pairs) for pairs in batches)
        for end, name in {"": "auto", "_fp32": "fp32" if "fp32" in times else "auto"}.items():
            rate = 2 * GEMM**3 / times[f"gemm_{name}"]
            figures[f"gemm_gflops{end}"] = rate / 1e9
            figures[f"floor_share_{size}{end}"] = operations / rate / times[name]
    return figures


def _warm_trainer(corpus: Path, settings: dict[str, Any], precision: str, steps: int) -> Trainer:
    changes = {"data.path": str(corpus), "train.device": "cpu", "train.precision": precision}
    config = load_config(settings, RANDOM_BATCHES | changes)
    trainer = Trainer(config, prepare(config))
    trainer.reset(0)
    trainer.train(EVEN, steps)
    return trainer


def _next_batches(trainer: Trainer, count: int) -> list[Pairs]:
    sampler = copy.deepcopy(trainer.sampler)
    return [trainer.prepared.corpus.train.take(sampler.draw(EVEN)) for _ in range(count)]


def _operations(model: Any, pairs: Pairs) -> float:
    """Of a Seq2Seq on real tokens: two for each weight and token forwards, and four backwards."""
    context = model.encoding.joined_contexts(pairs, model.settings.max_context).packing.lengths
    response = model.responses(pairs).packing.lengths

    def weights(*modules: nn.Module) -> int:
        return sum(p.numel() for module in modules for p in module.parameters() if p.ndim == 2)

    return 6.0 * (
        int(context.sum()) * weights(model.encoder, model.to_memory)
        + int(response.sum()) * weights(model.decoder, model.combine, model.output)
        + len(pairs) * weights(model.to_state)
        + int(context @ response) * 2 * model.settings.hidden  # attention's two products
    )
