"""Trains every model under every policy with two commits, and lists the numbers that differ.

It exits with 1 if any does. A number that only NEW writes is no difference.

NEW trains on the config.yaml that OLD wrote, so it keeps OLD's value of any default that was
corrected since. The corrections that have no key are avoided, each by a comment in this file.
"""

import argparse
import io
import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

from ray_amcl.words.tokeniser import tokenise

REPO = Path(__file__).parents[1]
FILES = ("rounds.jsonl", "result.json", "draws.json", "generations.jsonl")
SHOWN = 3  # differences of a run

# Through the command line, which every commit keeps. Pages would take most of the time.
TRAIN = """
import sys
from ray_amcl.cli import main
commands = sys.modules.get("ray_amcl.cli.runs", main)
commands.report = main.output.note = lambda *_: None
side, config, *names = sys.argv[1:]
for name in names:
    try:
        main.app(["train", config.format(name), "--out", f"{side}/{name}"], standalone_mode=False)
    except Exception as error:
        print(f"{side}, {name}: {error!r}", file=sys.stderr)
"""
CURRICULA = {"attributes": ["length", "continuity", "fit"], "duration": 5}
POLICIES = {
    "none": {"policy": "none"},
    "random": CURRICULA | {"policy": "random"},
    "fixed": CURRICULA | {"policy": "fixed", "mixture": [1, 2, 5], "draw": "least_seen"},
    **{name: CURRICULA | {"policy": name} for name in ("reinforce", "ppo", "bandit")},
}
# What does not depend on the model is tried on the default one.
VARIANTS = {
    "pilot-random": {"curriculum": {"policy": "random"}},
    "late-random": {"curriculum": POLICIES["random"] | {"begin": 0.3, "clock": "shared"}},
    "threshold-fixed": {
        "curriculum": {"policy": "fixed", "curricula": [{"attribute": "fit", "threshold": 0.4}]}
    },
    "select-none": {"curriculum.policy": "none", "train.select": "dist_2", "train.patience": 2},
    "bf16-none": {"curriculum.policy": "none", "train.precision": "bf16"},
    "sources-random": {"data.sources": "sources", "curriculum.policy": "random"},
    "sources-bandit": {
        "model.max_words": 12,  # whole replies, since format 2 judged a source by their openings
        "data.sources": "sources",
        "curriculum": {"policy": "bandit", "reward": "agreement", "probe_pairs": 4, "closing": 1},
    },
}
# On a CPU, format 2 clipped the gradient of an LSTM's biases twice. The other models still clip.
WITH_LSTMS = ("seq2seq", "cvae", "seqgan")
UNCLIPPED = {"clip": 1e9}


def write_configs(folder, only):
    from ray_amcl.config.models import MODELS
    from tests.pretrained.networks import write_network
    from tests.tiny import TINY, write_corpus

    models = {name: TINY["model"] | {"name": name, "dropout": 0.1} for name in MODELS}
    models["exemplar_wae"]["phase_epochs"] = [0.2, 0.2]
    models["seqgan"]["pretraining"] = 0.4
    for name in WITH_LSTMS:
        models[name] |= UNCLIPPED
    (folder / "sources").mkdir()
    for seed in (1, 2):
        write_corpus(folder / f"sources/other{seed}.txt", seed=seed)
    # Without dropout, whose masks differ since pairs of one conversation share a row. That still
    # moves a loss by its rounding, some 1e-7.
    still = dict.fromkeys(("resid_pdrop", "embd_pdrop", "attn_pdrop"), 0.0)
    network = write_network(folder / "network", "gpt2", **still)
    models["pretrained"] = {"name": "pretrained", "path": str(network), "max_context": 48}
    base = TINY | {"data.path": str(write_corpus(folder / "corpus.txt")), "decoding.samples": 2}
    base |= {"train.steps": 18, "train.precision": "fp32"}
    variant = {"base": base, "model": UNCLIPPED}
    configs = {name: variant | changes for name, changes in VARIANTS.items()} | {
        f"{model}-{policy}": base | {"model": settings, "curriculum": curriculum}
        for model, settings in models.items()
        for policy, curriculum in POLICIES.items()
    }
    names = [name for name in configs if not only or any(word in name for word in only)]
    for name in names:
        (folder / f"{name}.yaml").write_text(json.dumps(configs[name]))
    return names


def train_all(side, commit, folder, names, config):
    """`config` is the path of a run's settings, with {} for its name."""
    source = REPO
    if commit != ".":
        source = folder / f"{side}-source"
        archive = subprocess.check_output(["git", "archive", commit], cwd=REPO)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(source, filter="data")
    settings = {"PYTHONPATH": str(source), "RAY_AMCL_CACHE": str(folder / f"{side}-cache")}
    halves = [
        subprocess.Popen(
            [sys.executable, "-c", TRAIN, side, config, *half],
            cwd=folder,
            env=os.environ | settings | {"OMP_NUM_THREADS": "1"},
        )
        for half in (names[::2], names[1::2])
        if half
    ]
    if any([process.wait() for process in halves]):  # noqa: C419 - both must end
        sys.exit(f"{commit} could not train.")


def numbers(folder):
    """A run's files, as nested values."""
    texts = {name: (folder / name).read_text() for name in FILES if (folder / name).exists()}
    found = {
        name: [*map(json.loads, text.splitlines())] if name.endswith("l") else json.loads(text)
        for name, text in texts.items()
    }
    # Format 2 respelt a pretrained model's replies, so their words are compared.
    for line in found.get("generations.jsonl", ()) if "pretrained" in folder.name else ():
        line["reply"], line["samples"] = tokenise(line["reply"]), [*map(tokenise, line["samples"])]
    return found


def differences(old, new, place=""):
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict):
        for key in (key for key in old if key not in ("format", "digest")):
            yield from differences(old[key], new.get(key), f"{place}/{key}")
    elif old != new:
        yield f"{place[1:]}: {old!r:.60} became {new!r:.60}"


def main():
    parser = argparse.ArgumentParser("scripts/compare-commits", description=__doc__)
    parser.add_argument("old", metavar="OLD", help="a commit")
    parser.add_argument("new", metavar="NEW", help="a commit, or . for the working tree")
    parser.add_argument("only", nargs="*", help="train only the runs with one of these in its name")
    parser.add_argument("--own-defaults", action="store_true", help="let NEW take its own defaults")
    arguments = parser.parse_args()
    for commit in {arguments.old, arguments.new} - {"."}:
        if subprocess.run(["git", "cat-file", "-e", commit], cwd=REPO).returncode:
            parser.error(f"there is no commit {commit}")
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        names = write_configs(folder, arguments.only)
        train_all("old", arguments.old, folder, names, "{}.yaml")
        config = "{}.yaml" if arguments.own_defaults else "old/{}/config.yaml"
        train_all("new", arguments.new, folder, names, config)
        unlike = 0
        for name in names:
            old, new = (numbers(folder / side / name) for side in ("old", "new"))
            found = list(differences(old, new)) if "result.json" in old else ["OLD has no result"]
            unlike += bool(found)
            print(f"{name}: {f'{len(found)} differ' if found else 'same'}")
            print("".join(f"    {line}\n" for line in found[:SHOWN]), end="")
    print(f"{unlike} of {len(names)} runs differ.")
    sys.exit(bool(unlike) or not names)


if __name__ == "__main__":
    main()
