"""Choosing by sentence embeddings, which are too slow for more than the shortlist."""

from functools import cache
from typing import Any

from ray_amcl.config.metrics import RELEVANCE_MODELS
from ray_amcl.errors import UserError
from ray_amcl.selection.likeness import Likeness
from ray_amcl.selection.method import Conversations, Review
from ray_amcl.selection.peers import in_turns
from ray_amcl.selection.texts import text_of

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


class Embeddings(Likeness):
    """Each of the user's conversations in turn takes the nearest one left, by their openings."""

    def __init__(self, own: Conversations, sample: Conversations, seed: int) -> None:
        _encoder()  # fails now, and not after the scan
        super().__init__(own, sample, seed)

    def review(self, own: Conversations, sample: Conversations, shortlist: Conversations) -> Review:
        vectors = _encoder().vectors([*map(text_of, (*own, *shortlist))])
        return Review(in_turns(vectors[len(own) :] @ vectors[: len(own)].T))


@cache
def _encoder() -> Any:
    from ray_amcl.models.pretrained.files import locate
    from ray_amcl.models.pretrained.relevance import SentenceEncoder

    try:
        return SentenceEncoder(locate(MODEL, RELEVANCE_MODELS[MODEL], weights=True))
    except UserError as error:  # they name the keys of a model that is trained
        reason = str(error).removeprefix("model.path: ").replace("model.name=pretrained", "it")
        raise UserError(f"selection.method=embeddings: {reason}") from error
