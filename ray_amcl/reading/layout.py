"""Which key or column of a record holds what."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from numbers import Real
from typing import Any

import jmespath

from ray_amcl.config.data import DataConfig
from ray_amcl.errors import did_you_mean
from ray_amcl.reading.conversation import BadRecord, NoDialogues

# Each part's usual names, best first, and then patterns for other names, without underscores.
# A column found by a pattern can also serve as a numeric column.
_NAMES = {
    "history": ("context contexts history", r"\w+history|(previous|prior|past)(turn|message)s"),
    "context": (
        "prompt instruction question query post input input_text user human source source_text src",
        r"(user|human)?(message|utterance|request|input|query|prompt|question)s? "
        r"(text|user)input|inputtext (user)?text",
    ),
    "response": (
        "response responses reply answer completion output output_text assistant bot target "
        "target_text tgt",
        r"(chosen|preferred)(response|output|answer|completion|reply|text|messages?|conversations?)?"
        r"|outputs|targets"
        r"|(assistant|bot|model|ai|gold)(response|reply|output|message)|groundtruthutterance",
    ),
    "turns": (
        "messages conversations conversation dialogue dialog turns utterances utts chat",
        r"contents|(chat)?log|chatmessages|mapping|nodes|transcript|exchanges|rounds "
        r"thread|texts|lines",
    ),
    "text": (
        "text content utterance value message line sentence parts",
        r"body|msg|mes|data|utt|(message|utterance)(text|body|content)",
    ),
    "speaker": (
        "role speaker from author sender speaker_id participant character user",
        r"(role|speaker|from|author|sender)(s|name|role|type)? username who "
        r"(speaker|from|author|sender)(id|idx)",
    ),
    "name": ("", r"(agent|actor|interlocutor)(id|name)? (display|nick|full)?name"),
    "dialogue": (
        "dialogue_id dialog_id conversation_id conv_id chat_id session_id thread_id dialogue "
        "dialog conversation",
        r"(dialog(ue)?|conv|conversation|chat|session|thread|\w*tree|call|ticket|room|channel)"
        r"(id|idx|no|number|uuid)",
    ),
    "order": (
        "turn turn_id turn_index turn_idx turn_number utterance_id utterance_idx",
        r"(turn|utt|utterance)(id|idx|index|no|num|number)",
    ),
    "time": (
        "",
        r"timestamp\w* (created?|creation|sent?|posted|message|unix)?(date|time)+(stamp|ms)? "
        r"(created|sent|posted)(at|on|utc)? ts epoch\w*",
    ),
    "id": ("", r"(message|msg|node|comment|post|tweet|utterance)?(id|uu?id)"),
    "parent": (
        "",
        r"(parent|(in)?(reply|response)to)(message|msg|node|comment|post|tweet)?(id|uu?id)?",
    ),
    "replies": ("", r"replies|children|comments"),
    "current": ("", r"(current|active|selected)(node|leaf)?(message)?(id|uuid)?"),
    "system": ("system system_prompt persona", r"system(prompt|instruction|message)s?|preamble"),
    "tools": ("", r"tools|functions|availabletools"),
    "calls": ("", r"toolcalls|functioncall"),
    "reasoning": ("", r"reasoning(content)?|thinking"),
    "media": ("", r"(image|audio|video)(url|path)?s?"),
    "split": ("split", r"(data|dataset)?(split|partition)(name)? set(name)? subset fold dataset"),
    "weight": (
        "",
        r"(step)?loss(weight|mask|scale)s?|(should)?train(ing|able)? (train|training)?weight",
    ),
    "spans": ("", r"(train|training)details?|(train|training|loss)?spans"),
    "rater": ("", r"(annotator|rater|judge|labell?er|coder|reviewer|worker)(id|idx|no|name)?"),
    "label": ("", r"label|ktotag|loss|learn|(is)?(good|desirable|approved)|thumbsup"),
    "mask": ("", r"(is)?(mask|masked|bad|excluded?|ignored?)"),
}
_NAMES_IN_FORMAT_3 = {part: _NAMES[part] for part in _NAMES if part not in ("spans", "rater")} | {
    "weight": ("", r"(loss|train|training)?weight|loss(mask|scale)|train|training|trainable")
}
_SETTINGS = ("context", "response", "text", "dialogue", "speaker", "order")
# Beside a history, these say where it is from, or repeat it.
_NO_REQUESTS = ("post", "source", "source_text", "src", "text", "messages", "utterances")
_DOLLY = ["context", "instruction"]
# Unlike `answer` or `target`, these can only be the next turn.
IS_REPLY = re.compile(r"(?i:response|reply|chosen|preferred|completion)").search

SPLITS = ("train", "validation", "test")
SPLIT_NAMES = (
    dict.fromkeys(("train", "training"), "train")
    | dict.fromkeys(("validation", "valid", "val", "dev", "eval"), "validation")
    | dict.fromkeys(("test", "testing"), "test")
)

Record = Mapping[Any, Any]


@dataclass(frozen=True, eq=False)
class Layout:
    """The record's own key for each part that it has."""

    names: dict[str, str]  # every key, with its normal name
    others: dict[str, str]  # those of them that may be numeric columns
    beside: dict[str, list[str]]  # for each way of reading the record, the keys that say nothing
    history: str | None = None
    context: str | None = None
    attachment: str | None = None  # the `input` that goes with an `instruction`
    passage: str | None = None  # likewise its `context`, unless that holds turns
    response: str | None = None
    turns: str | None = None
    text: str | None = None
    speaker: str | None = None
    name: str | None = None  # the speaker's, if every message has one and none has a speaker
    dialogue: str | None = None
    order: str | None = None
    time: str | None = None
    id: str | None = None
    parent: str | None = None
    replies: str | None = None
    current: str | None = None  # the id of the last message of the branch that counts
    system: str | None = None
    tools: str | None = None
    calls: str | None = None
    reasoning: str | None = None
    media: str | None = None
    split: str | None = None
    weight: str | None = None
    label: str | None = None
    mask: str | None = None
    spans: str | None = None  # of a turn's text, each to be learnt or not
    rater: str | None = None  # of a record that stands once for each

    @cached_property
    def is_pair(self) -> bool:
        return bool(self.response and (self.context or self.history))

    @cached_property
    def is_turn(self) -> bool:
        has_place = self.dialogue or self.speaker or self.parent or self.replies
        return bool(self.text and has_place) and not self.is_pair

    @cached_property
    def may_hold_turns(self) -> list[str]:
        """The parts under which a whole dialogue may stand, as it does under a lone `chosen`."""
        parts = ["turns"] if self.is_pair else ["turns", "text"]
        parts += ["response"] if not self.is_pair and IS_REPLY(self.response or "") else []
        return [part for part in parts if getattr(self, part)]

    @cached_property
    def is_readable(self) -> bool:
        return self.is_pair or self.is_turn or self.may_hold_turns not in ([], ["text"])


class Layouts:
    """The layout of each set of keys, under one config."""

    def __init__(self, config: DataConfig) -> None:
        settings = {part: getattr(config, f"{part}_column") for part in _SETTINGS}
        self.named = {part: name for part, name in settings.items() if name is not None}
        self.ignored = {normal_name(name) for name in config.ignore_columns}
        self.names = _NAMES_IN_FORMAT_3 if config.old_rules else _NAMES
        self.of_keys = cache(self._match)
        self.paths = {}
        for name in self.named.values():
            with suppress(jmespath.exceptions.JMESPathError):
                if re.search(r"[.\[(|]", name):
                    self.paths[name] = jmespath.compile(name)

    def of(self, record: Record) -> tuple[Record, Layout]:
        """`record` with what the settings' paths lead to, and its layout."""
        for name, path in self.paths.items():
            try:
                value = path.search(record)
            except jmespath.exceptions.JMESPathTypeError:  # in a record that the path is not for
                continue
            except (ValueError, TypeError, ArithmeticError) as error:
                raise BadRecord(f"the path {name!r} cannot be applied: {error}.") from error
            if value is not None:
                record = {**record, name: value}
        layout = self.of_keys(tuple(record))
        if layout.response in layout.others and _is_score(record[layout.response]):
            layout = self.of_keys(tuple(record), score=layout.response)  # as `chosen` may be
        # Tables and Parquet give a record the keys of all the others, with nothing under them.
        said = layout.response if layout.is_pair else layout.turns or layout.text
        if _is_blank(record.get(said)) or (layout.speaker and _is_blank(record[layout.speaker])):
            filled = self.of_keys(tuple(key for key in record if not _is_blank(record[key])))
            if layout.is_pair:
                is_blank = all(_is_blank(record.get(k)) for k in (layout.context, layout.history))
                return record, filled if is_blank and filled.is_readable else layout
            if filled.is_readable or (filled.text and not layout.is_turn):
                return record, filled
        return record, layout

    def check_named(self, keys: Iterable[str], nested: bool = False) -> None:
        """Refuse a named column that is absent. In a `nested` record, the turns have their own."""
        names = [normal_name(key) for key in keys]
        for part, name in self.named.items():
            if normal_name(name) not in names and not (nested and part in ("text", "speaker")):
                raise BadRecord(
                    f"there is no {name!r}, which data.{part}_column names. "
                    + did_you_mean(name, names)
                )

    def _match(self, keys: tuple[str, ...], score: str | None = None) -> Layout:
        names = {key: normal_name(key) for key in keys}
        by_name = {
            name: key for key, name in names.items() if name not in self.ignored and key != score
        }
        named = {part: normal_name(name) for part, name in self.named.items()}
        usual = {part: by_name.pop(name) for part, name in named.items() if name in by_name}
        # A named text column means a row a turn, and a named context is the whole context.
        skipped = ["history", "context", "response", "turns"] if "text" in usual else []
        skipped += ["history"] if "context" in usual else []
        bare = {key: word for name, key in by_name.items() if (word := re.sub(r"[_.]", "", name))}
        found = dict(usual)
        for part in (part for part in self.names if part not in found and part not in skipped):
            listed, patterns = map(str.split, self.names[part])
            matches = (key for each in patterns for key in bare if re.fullmatch(each, bare[key]))
            if key := next((by_name[name] for name in listed if name in by_name), None):
                usual[part] = found[part] = key
            elif key := next(matches, None):
                found[part] = key
        _settle(found, usual, names)
        if "input" in by_name and names.get(found.get("context", "")) == "instruction":
            usual["attachment"] = found["attachment"] = by_name["input"]
        if [names.get(found.get(part, "")) for part in ("history", "context")] == _DOLLY:
            found["passage"] = found["history"]

        is_pair = "response" in usual and usual.keys() & {"context", "history"}
        if is_pair and named.keys() & {"context", "response"}:
            found.pop("turns", None)
        free = ("turns", "text", "speaker", "order") if is_pair else ()
        taken = {key for part, key in usual.items() if part in found and part not in free}
        others = {key: name for key, name in names.items() if key not in taken}
        return Layout(names, others, {}, **found)


def _settle(found: dict[str, str], usual: dict[str, str], names: dict[str, str]) -> None:
    """Of the parts that were `found`, take out those that their neighbours contradict."""
    context, response = (names.get(found.get(part, ""), "") for part in ("context", "response"))
    if context == "utterance" and "history" in found and not (response or "dialogue" in found):
        found["response"] = found.pop("context")  # as in the Ubuntu corpus
    elif "history" in found:
        if context in _NO_REQUESTS or (context == "user" and response not in ("assistant", "bot")):
            del found["context"]
    elif context and "context" not in usual:
        is_turn = "text" in found and ("speaker" in found or not IS_REPLY(response))
        if is_turn or found["context"] == found.get("turns"):
            del found["context"]
    if "turns" not in usual and "text" in usual and "speaker" in found:
        found.pop("turns", None)  # a message's `thread` is not its dialogue


def _is_score(value: Any) -> bool:
    return value.lower() in ("true", "false") if isinstance(value, str) else isinstance(value, Real)


def _is_blank(value: Any) -> bool:
    return not value if isinstance(value, str) else value is None


def split_named(name: str) -> str | None:
    """The split in a name such as `dialogues_dev.txt`. Of several, the last."""
    words = reversed(re.findall("[a-z]+", name.lower()))
    return next((SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES), None)


def normal_name(key: object) -> str:
    """`Dialogue ID`, `dialogue-id` and `dialogueId` are all `dialogue_id`."""
    return re.sub(r"[\s_-]+|(?<=[a-z]{2})(?=I[dD]\b)", "_", str(key).strip()).lower()


def unreadable(keys: Iterable[str], hint: str = "") -> NoDialogues:
    shown = ", ".join(repr(str(key)[:40]) for key in list(keys)[:12])
    return NoDialogues(
        f"found {shown or 'an empty record'}, but need a context and a response, a list of "
        "messages, or a dialogue id and a text. Other names or paths can be given with "
        "data.context_column and data.response_column, or data.dialogue_column and "
        f"data.text_column.{hint}"
    )
