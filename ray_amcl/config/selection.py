"""The `selection` section."""

from typing import Self

from pydantic import field_validator, model_validator

from ray_amcl.config.section import Count, Name, NetworkPath, Section
from ray_amcl.errors import did_you_mean
from ray_amcl.plugins import is_import_path

METHODS = {
    "likeness": "ray_amcl.selection.likeness:Likeness",
    "random": "ray_amcl.selection.peers:Random",
    "bm25": "ray_amcl.selection.peers:BM25",
    "dsir": "ray_amcl.selection.peers:DSIR",
    "embeddings": "ray_amcl.selection.embeddings:Embeddings",
}
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
# Amounts are multiples of the selection's cut, or of so many conversations if it keeps fewer.
LEAST_CUT = 50
REACH = 4  # the largest amount that a policy may take


class SelectionConfig(Section):
    method: Name = "likeness"
    """`likeness`, `random`, `bm25`, `dsir`, `embeddings`, or `package.module:Name`."""
    encoder: NetworkPath = ENCODER
    """For `embeddings`: a folder or a Hub name, of an encoder whose mean state is its embedding."""
    records: Count | None = None
    """How many conversations to keep. Without this or `tokens`, the method decides."""
    tokens: Count | None = None
    """In place of `records`: keep at most this many tokens, counted as words and marks."""
    taken_by: str | None = None
    """A finished run's folder: keep just what that run trained on, and choose nothing anew."""

    @field_validator("method")
    @classmethod
    def _is_known(cls, name: str) -> str:
        if name not in METHODS and not is_import_path(name):
            raise ValueError(f"unknown method {name!r}. {did_you_mean(name, METHODS)}")
        return name

    @model_validator(mode="after")
    def _one_amount(self) -> Self:
        if self.records and self.tokens:
            raise ValueError("give records or tokens, and not both")
        return self
