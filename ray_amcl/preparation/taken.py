"""What a finished run took of its selection, as the whole selection of another."""

from ray_amcl.config.data import DataConfig
from ray_amcl.config.loading import build_config
from ray_amcl.corpus.chosen import Ranking, stored_choice
from ray_amcl.corpus.mixing import load_with_sources
from ray_amcl.errors import UserError
from ray_amcl.store.checkpoints import read_pairs
from ray_amcl.store.run_folder import RunFolder
from ray_amcl.training.draws import taken_of_selection


def taken_by(run: RunFolder, data: DataConfig) -> Ranking:
    """`data` says where the files are now."""
    where = data.model_dump(include={"path", "sources"})
    as_trained = build_config([run.settings(), {"data": where}]).data
    chosen = stored_choice(run, as_trained)
    if chosen is None or run.state != "finished":
        raise UserError(f"selection.taken_by: {run.path} is no finished run with a selection.")
    run.require_whole("pairs.pt")
    shows_tools = (run.read("inputs") or {})["audit"]["shows_tools"]
    corpus = load_with_sources(as_trained, shows_tools, chosen)
    if run.changed({"data.path": corpus.fingerprint}):
        raise UserError(
            f"The content of data.path ({data.path}) has changed since {run.path} was trained, so "
            f"what it took cannot be told. Restore it, or sweep again.{run.other_cause}"
        )
    ranks = taken_of_selection(read_pairs(run.path)["seen"], corpus)
    return Ranking([chosen[rank - 1] for rank in ranks], len(ranks))
