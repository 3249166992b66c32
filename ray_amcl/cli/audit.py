"""What was read, as tables and a few lines."""

from collections.abc import Iterator, Mapping
from typing import Any

from ray_amcl.cli.output import say, show_rows
from ray_amcl.corpus.corpus import BLIND
from ray_amcl.reading.files import not_read
from ray_amcl.report.corpus_tables import quoted

Account = Mapping[str, Any]


def show_audit(audit: Account) -> None:
    sources = audit.get("sources", {})
    if sources:
        _show_sources(sources)
    for line in not_read(audit.get("not_sources", {})):
        say(line)
    for name, account in list(sources.items())[1:]:
        for line in _remarks(account):
            say(f"{name}: {line}")
    if sources:
        say("")
    _show_splits(audit, "Your own corpus" if sources else "Format")
    if audit["columns"]:
        say(f"Numeric columns, usable as attributes: {', '.join(audit['columns'])}.")
    for line in _remarks(audit):
        say(line)
    for example in audit["examples"]:
        say(f"\nA pair from {example['file']}, at {example['record']}:")
        for turn in (*example["context"], {"role": "response", "content": example["response"]}):
            say(f"{turn['role']:>11}  {_start_of(turn['content'], 200)}")


def _show_sources(sources: Mapping[str, Account]) -> None:
    rows = [
        [
            *(name, _layout(each), each["conversations"], each["pairs"]),
            *(_left_out(each), _start_of(each["reply"], 32)),
        ]
        for name, each in sources.items()
    ]
    columns = ["source", "layout", "conversations", "pairs", "left out", "a reply"]
    remark = "Leaks are pairs that copy your held-out conversations, and repeats your other ones. "
    remark += "Blind replies rest on a tool or a picture."
    show_rows("Sources", columns, rows, remark)


def _left_out(account: Account) -> str:
    dropped = dict(account["dropped"])
    counts = {
        "leaks": account["copies_of_held_out"],
        "repeats": account["copies_of_own"],
        "blind": dropped.pop(BLIND, 0),
        "broken": dropped.pop("broken records", 0),
        "other": sum(dropped.values()),
    }
    return ", ".join(f"{count:,} {what}" for what, count in counts.items() if count) or "nothing"


def _show_splits(audit: Account, title: str) -> None:
    rows = []
    for split, pairs in audit["pairs"].items():
        counts = audit["dialogues"][split], pairs, audit["used_pairs"][split]
        overlap = audit["overlap"].get(split)
        shared = f"{overlap['pairs']:,} ({overlap['share']:.1%})" if overlap else ""
        rows.append([split, *counts, shared])
    remark = f"{audit['distinct_training_pairs']:,} distinct training pairs; "
    remark += f"{audit['training_words']:,} training words."
    columns = ["split", "dialogues", "pairs", "used", "also in training"]
    show_rows(f"{title}: {_layout(audit)}", columns, rows, remark)


def _remarks(account: Account) -> Iterator[str]:
    for reason, count in account["dropped"].items():
        first = account.get("first_dropped", {}).get(reason)
        yield f"Dropped {count:,}: {reason}" + (f" (first: {first})." if first else ".")
    if account["unused"]:
        yield f"Not used in training: {', '.join(account['unused'])}."
    yield from account["notes"]


def _layout(account: Account) -> str:
    return account["format"] + (f" ({account['layout']})" if account["layout"] else "")


def _start_of(text: str, length: int) -> str:
    return quoted(" ".join(text.split()), length)
