"""The pairs that a run chose, for training another model anywhere."""

from pathlib import Path

import numpy as np

from ray_amcl.api.finished import reopen_corpus, reopened_config
from ray_amcl.atomic import write_lines
from ray_amcl.config.data import OWN
from ray_amcl.corpus.messages import context_messages, message
from ray_amcl.errors import UserError
from ray_amcl.seeds import generator
from ray_amcl.store.checkpoints import read_pairs
from ray_amcl.store.run_folder import RunFolder


def export_pairs(run: Path, out: Path, count: int | None, changes: list[str]) -> dict[str, int]:
    """Writes the most favoured first; by default those drawn more than their even share.

    The own pairs are left out where there are sources. Gives how many came from each source.
    """
    folder = RunFolder(run)
    config = reopened_config(folder, changes)
    folder.require_whole("pairs.pt")
    if folder.state != "finished":
        raise UserError(f"{run} has not finished. Repeat its command first.")
    if out.exists():
        raise UserError(f"{out} exists. Choose another --out.")
    corpus, drawn = reopen_corpus(folder, config), read_pairs(folder.path)
    seen, favour = drawn["seen"], drawn["favour"]
    pairs, names = corpus.train, list(corpus.sources) or [OWN]
    source = np.searchsorted([each[-1] for each in corpus.sources.values()], np.arange(len(pairs)))
    offered = np.flatnonzero(favour >= 0)
    if corpus.sources and source[offered].any():
        offered = offered[source[offered] > 0]
    offered = generator(config.seed, "export").permutation(offered)  # or ties fall in file order
    ranked = offered[np.lexsort((-seen[offered], -favour[offered]))]
    if count is not None and count > len(ranked):
        raise UserError(f"--pairs is {count:,}, but the run chose among {len(ranked):,}.")
    chosen = ranked[: count or np.count_nonzero(favour[ranked] >= favour[ranked].mean() - 1e-9)]
    several_files = len(np.unique(pairs.file[offered])) > len(np.unique(source[offered]))
    lines = (
        {
            "messages": [*context_messages(pairs, i), message("assistant", pairs.response_text(i))],
            "source": names[source[i]],
            "record": int(pairs.record[i]),
        }
        | ({"file": corpus.files[pairs.file[i]]} if several_files else {})
        for i in chosen
    )
    out.parent.mkdir(parents=True, exist_ok=True)
    write_lines(out, lines)
    return {names[index]: int(n) for index, n in enumerate(np.bincount(source[chosen])) if n}
