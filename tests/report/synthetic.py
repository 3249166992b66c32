"""Folders like those that training writes, filled with synthetic scores and text.

For a page of 200 runs: `large_sweep(path)`, then `write_report(path)`.
"""

import json
from itertools import product

import numpy as np

from ray_amcl.config.metrics import REPLY_METRICS, SAMPLED_METRICS
from ray_amcl.store.formats import versioned
from ray_amcl.store.run_folder import RunFolder
from ray_amcl.store.scoring_folder import ScoringFolder
from ray_amcl.store.sweep_folder import Entry, Manifest, SweepFolder

# Text that is markup in one output or another, or that Matplotlib has no font for.
AWKWARD = [
    "<script>document.title='ran'</script>",
    "=SUM(A1)",
    "$x$ and $\\frac$",
    "50% & _ {#} ~^\\",
    "[1] *a* | `b`",
    "你好 🙂",
]
SPLITS = ("validation", "test")
CURRICULA = ("specificity", "repetitiveness", "relatedness", "continuity", "confidence")
SIGNATURE = {"validation": "v1", "test": "t1", "tokeniser": "words-1", "vectors": "w1"}
AUDIT = {
    "dialogues": {"train": 900, "validation": 50, "test": 50},
    "pairs": {"train": 5000, "validation": 300, "test": 300},
    "overlap": {"validation": {"pairs": 57, "share": 0.19}, "test": {"pairs": 66, "share": 0.22}},
    "used_pairs": {"train": 5000, "validation": 243, "test": 234},
}


def dump(path, record):
    # Not through the store, whose wait for the disk would be most of the tests' time.
    path.write_text(json.dumps(versioned(record)))


def dump_lines(path, lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))


def pair(index):
    text = AWKWARD[index % len(AWKWARD)]
    return {"context": ["A synthetic opening.", f"{text} ({index})"], "response": text}


def write_run(
    path,
    loss=3.0,
    *,
    seed=0,
    validation=None,
    scores=None,
    losses=None,
    phases=None,
    state="finished",
    signature=None,
    curricula=CURRICULA,
    sampled=False,
    rounds=6,
    contexts=24,
    reply=None,
    inputs=None,
    result=None,
    bleu=None,
    held_out=None,
    draws=None,
    by_round=None,
):
    """`loss` is on test, and `losses` are the rounds'. A round takes 10 steps and 2 seconds.

    `inputs`, `result`, `draws` and `by_round` go over those records. `bleu` is that of every round
    and of the end, and `held_out` are the lines of the generations.
    """
    path.mkdir(parents=True)
    random = np.random.default_rng([seed, int(loss * 1e6)])
    validation = loss if validation is None else validation
    losses = losses or (validation + 2 * np.linspace(1, 0, rounds) ** 3).tolist()
    signature = SIGNATURE | (signature or {})

    def metrics(level, names=(*REPLY_METRICS, "length")):
        drawn = dict(zip(names, random.normal(level, 0.01, len(names)).tolist(), strict=True))
        return drawn | ({} if bleu is None else {"bleu": bleu})

    def final(level):
        return metrics(level) | (metrics(level, SAMPLED_METRICS) if sampled else {})

    (path / "config.yaml").write_text(f"format: 1\nseed: {seed}\n")
    references = {"random": dict.fromkeys(SPLITS, final(0.1) | {"dist_2": 0.625})}
    references["true"] = dict.fromkeys(SPLITS, final(0.9))
    usual = {
        "duration": None,
        "signature": signature,
        "audit": AUDIT,
        "references": references,
        "pools": {},
    }
    policy = "reinforce" if len(curricula) > 1 else "none"
    scoring = 0.0 if policy == "none" else 7.0
    dump(
        path / "inputs.json",
        usual | {"curriculum": {"policy": policy}, "scoring_seconds": scoring} | (inputs or {}),
    )

    lines = []
    for index, each in enumerate(losses):
        done = (index + 1) / len(losses)
        mixture = random.dirichlet(60 + 40 * done * np.arange(len(curricula))).tolist()
        line = {
            "step": 10 * (index + 1),
            "mixture": dict(zip(curricula, mixture, strict=True)),
            "drawn": {"own": 10}
            if (inputs or {}).get("audit", {}).get("chosen") is not None
            else {},
            "admitted": dict.fromkeys(curricula, done**0.5),
            "metrics": {"loss": each} | metrics(0.3 * done**0.5),
        }
        lines.append(
            versioned(line | (by_round or {}) | ({"phase": phases[index]} if phases else {}))
        )
    dump_lines(path / "rounds.jsonl", lines)
    dump(path / "timing.json", {"rounds": [line["step"] / 5 for line in lines]})
    if state == "failed":
        dump(path / "failure.json", {"cause": "Training diverged: the loss is nan by step 70."})
    if state == "pruned":
        dump(path / "pruned.json", {"step": lines[-1]["step"]})
    if state != "finished":
        return RunFolder(path)

    replies = [
        pair(i) | {"reply": reply or pair(i + seed + 1)["response"]} for i in range(contexts)
    ]
    if sampled:
        replies = [line | {"samples": [line["reply"], *AWKWARD[:3]]} for line in replies]
    for name in ("generations.jsonl", "generations.validation.jsonl"):
        dump_lines(path / name, held_out or replies)
    most, least = ([pair(i) | {"drawn": drawn} for i in range(10)] for drawn in (30, 0))
    dump(
        path / "draws.json",
        {"pairs": 5000, "never": 12, "most": most, "least": least} | (draws or {}),
    )
    logged = {"reconstruction": loss - 1, "kl": 0.5} if sampled else {}
    record = {
        "steps": lines[-1]["step"],
        "selected_step": lines[-1]["step"],
        "validation": {"loss": validation} | final(0.3) | logged | (scores or {}),
        "test": {"loss": loss} | final(0.3) | logged | (scores or {}),
        "cut": {"train": {}, "test": {}},
        "vectors": f"synthetic@{signature['vectors']}",
        "signature": {"loss": "4096 words"} | signature,
    }
    dump(path / "digests.json", {"files": {}})
    dump(path / "result.json", record | (result or {}))
    return RunFolder(path)


class SweepBuilder:
    def __init__(self, path, metric="loss", split="test", baseline=None, looks=None, search=None):
        self.path, self.metric, self.split, self.baseline = path, metric, split, baseline
        self.entries, self.looks, self.search = [], looks, search
        path.mkdir(parents=True, exist_ok=True)

    def add(self, arm, runs, cell=None, search=None, **shared):
        """One setting. `runs` has for each seed a loss, `write_run`'s arguments, or None."""
        setting = f"setting{len({entry.setting for entry in self.entries})}"
        for seed, run in enumerate(runs):
            name = f"{setting}-seed{seed}"
            self.entries.append(Entry(name, setting, arm, seed, cell or {}, search or {}))
            if run is not None:
                own = run if isinstance(run, dict) else {"loss": run}
                write_run(self.path / name, seed=seed, **(shared | own))
        baseline = self.baseline or self.entries[0].arm
        manifest = Manifest(
            baseline, self.metric, self.split, self.entries, self.search, self.looks
        )
        SweepFolder(self.path).write(manifest)
        return self


def large_sweep(path, rounds=40, contexts=5000):
    """200 runs the size of DailyDialog's: four arms on a 5 × 2 grid, with five seeds."""
    sweep, random = SweepBuilder(path), np.random.default_rng(0)
    for arm, k, rate in product(range(4), range(1, 6), (0.001, 0.004)):
        losses = random.normal(3.3 - 0.03 * arm + 0.01 * (k - 4) ** 2 - 10 * rate, 0.01, 5)
        sweep.add(
            f"arm{arm}",
            losses.tolist(),
            {"model.exemplars": k, "model.learning_rate": rate},
            curricula=CURRICULA if arm else ("shuffled",),
            rounds=rounds,
            contexts=contexts,
        )
    return path


def write_scoring(path, scores):
    """`scores` is an attribute to its values, NaN where it has none."""
    from ray_amcl.difficulty.analysis import analyse

    class Pairs(list):
        def context_text(self, index):
            return self[index]["context"]

        def response_text(self, index):
            return self[index]["response"]

    pairs = Pairs(map(pair, range(len(next(iter(scores.values()))))))
    lines = [
        each | {name: None if np.isnan(v[i]) else v[i] for name, v in scores.items()}
        for i, each in enumerate(pairs)
    ]
    path.mkdir(parents=True)
    dump(path / "scoring.json", {})
    extras = {"vectors": "synthetic@w1", "audit": AUDIT}
    ScoringFolder(path).finish(lines, analyse(scores, pairs) | extras)
    return path
