"""The first half of scripts/demo: make its files and its model, and show what `select` does.

python examples/demo/start.py FOLDER
"""

import sys
from pathlib import Path
from textwrap import shorten

import torch
import transformers
from files import write_files
from tokenizers import ByteLevelBPETokenizer, Tokenizer

from ray_amcl import select
from ray_amcl.reading.places import Placed
from ray_amcl.report.transcripts import transcript

SHOWN, WIDTH = 2, 130
PLANTED = """\
We made up 100 conversations with a bicycle workshop, as your own. In a heap of ChatterBot's small
talk we planted 600 more, and 60 spoilt ones: copies of yours, swapped replies and loops."""


def write_model(folder: Path, texts: list[str]) -> None:
    """A tiny GPT-2 with random weights, which stands in for yours."""
    spelling = ByteLevelBPETokenizer()
    spelling.train_from_iterator(texts, 1000, special_tokens=["<end>"], show_progress=False)
    tokeniser = transformers.PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(spelling.to_str()), eos_token="<end>"
    )
    sizes = {"n_embd": 48, "n_layer": 1, "n_head": 2, "n_positions": 128}
    config = transformers.GPT2Config(
        vocab_size=len(tokeniser), bos_token_id=0, eos_token_id=0, **sizes
    )
    torch.manual_seed(0)
    transformers.logging.disable_progress_bar()
    transformers.GPT2LMHeadModel(config).save_pretrained(folder)
    tokeniser.save_pretrained(folder)


def show(heading: str, lines: list[str]) -> None:
    print(
        f"\n{heading}", *(f"  {shorten(line, WIDTH, placeholder=' …')}" for line in lines), sep="\n"
    )


def openings(conversations: list[Placed]) -> list[str]:
    return [f"[{each.place.source}] {transcript(each).opening}" for each in conversations]


def main(folder: Path) -> None:
    own = write_files(folder)
    print(PLANTED)
    show("Yours:", [" ▸ ".join(talk) for talk in own[:SHOWN]])

    (chosen := folder / "chosen.jsonl").unlink(missing_ok=True)
    done = select(folder / "chats.jsonl", chosen, {"data.sources": str(folder / "other")})
    following = done.selection.ranked[done.selection.amount :]
    show(f"Chosen: {done.report.headline}", openings(done.chosen[:SHOWN]))
    show("Turned down, as not quite like yours:", openings(following[:SHOWN]))
    for reason, refused in done.selection.refused.items():
        show(f"Turned down, {len(refused)} {reason}:", openings(refused[:1]))
    print(f"\nPage: {done.page}\n\nDoes the choice help a model?", flush=True)

    # Its tokeniser learns from the heap alone, and so has seen no conversation of the test.
    sources = (path for path in sorted(folder.glob("other/*")) if path.stem != "spoilt")
    write_model(folder / "tiny-gpt2", [path.read_text("utf-8") for path in sources])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
