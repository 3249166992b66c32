"""The `data` section."""

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from ray_amcl.config.section import Listed, Name, Section, Seed
from ray_amcl.config.validation import validate
from ray_amcl.errors import UserError

OWN = "own"  # the source that the training pairs of `data.path` form
MAX_SOURCES = 100


def check_source_name(name: str) -> str:
    if name in (OWN, "shuffled"):
        raise UserError(f"data.sources: no source may be called {name}. Rename it.")
    return name


class DataConfig(Section):
    path: str | None = None
    """A corpus file, a folder of splits, a pattern or a URL. Without it, the embedded corpus."""
    sources: str | dict[str, Any] | None = None
    """Other corpora to draw from: a file, a folder with an entry a source, a pattern, a URL, or a
    mapping of name to one of those or to `data` keys. `path` is then your own corpus, and alone
    gives validation and test."""
    only: Annotated[tuple[str, ...], Listed] | None = None
    """The names of the sources to read, where not all of them are wanted."""
    format: Name = "auto"
    """The name of a reader, `package.module:function`, or `auto` to recognise it."""
    history: int = Field(3, ge=1, le=1000)
    """The most earlier turns in a context."""
    vectors: str | None = None
    """GloVe, word2vec or fastText text, gzipped or not. Without it, vectors are learnt."""
    drop_overlap: bool = True
    """Keep copies and near-copies from standing both in training and in validation or test."""
    deduplicate: bool | Literal["own"] = False
    """Keep one of each set of training pairs with the same last turn and response. `own` leaves
    the sources as they are, as runs of formats 1 and 2 did."""
    copies: Literal["near", "exact"] = "near"
    """What counts as a copy of a held-out conversation: any text that contains most of it, or only
    a pair with exactly its words."""
    old_rules: bool = False
    """Read files and find near-copies as format 3 did. Runs of formats 1 to 3 have `true`, which
    gives them the pairs that they were trained on."""
    blind_replies: bool = False
    """Also learn replies that rest on a tool's result or a picture, without being shown it."""
    verbatim: bool = False
    """Take each text as it stands, with any reasoning, tool calls, marks or JSON as its words."""
    held_out: float | None = Field(None, ge=0, lt=0.5)
    """The share of dialogues for each split that the files lack. Unset: a tenth, up to 5,000.
    At 0, a run without validation pairs trains to its end and keeps its last weights."""
    share: float = Field(1.0, gt=0, le=1)
    """Use only this share of the training conversations of `path`, drawn by `data.seed`. The
    held-out ones and the vocabulary stay as they are."""
    noise: float = Field(0.0, ge=0, le=1)
    """The share of training pairs that get another pair's response, as a positive control."""
    context_column: str | None = None
    """The column, JSON key or JMESPath of a pair's context, where it has no usual name."""
    response_column: str | None = None
    """The column, JSON key or JMESPath of a pair's response, where it has no usual name."""
    text_column: str | None = None
    """The column, JSON key or JMESPath of a turn's text, or of a list of turns."""
    dialogue_column: str | None = None
    """The column, JSON key or JMESPath that says which dialogue a row belongs to."""
    speaker_column: str | None = None
    """The column, JSON key or JMESPath of a turn's speaker."""
    order_column: str | None = None
    """The column, JSON key or JMESPath that numbers the turns of a dialogue."""
    ignore_columns: Annotated[tuple[str, ...], Listed] = ()
    """Columns whose usual name misleads, such as a `label` in which 0 marks no bad response."""
    responder: str | None = None
    """The speaker whose turns are the responses, or `all`. Unset: the assistant, or else all."""
    merge_turns: bool = True
    """One speaker's messages in a row form one turn. Otherwise each is a turn, and a response."""
    seed: Seed = 0
    """Fixes what runs share: splits, vectors, the validation subset, the confidence model, T."""

    @field_validator("sources")
    @classmethod
    def _each_can_be_read(cls, sources: Any) -> Any:
        if isinstance(sources, dict) and not 0 < len(sources) <= MAX_SOURCES:
            raise ValueError(f"expected 1 to {MAX_SOURCES} sources")
        for name, keys in sources.items() if isinstance(sources, dict) else ():
            source = validate(cls, source_keys(keys), f"data.sources.{check_source_name(name)}.")
            of_the_run = {"sources", "vectors", "held_out", "share"}
            if not source.path or source.model_fields_set & of_the_run:
                raise ValueError(f"{name} needs a path, and only keys that say how to read it")
        return sources

    def __hash__(self) -> int:
        return hash((self.path, self.history))  # a mapping of sources has no hash


def source_keys(entry: Any) -> dict[str, Any]:
    return entry if isinstance(entry, dict) else {"path": entry}
