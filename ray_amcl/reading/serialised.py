"""Turns that a file holds as one text: printed lists, transcripts, and marks between turns."""

import ast
import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any
from unicodedata import normalize

from ray_amcl.reading import format_3
from ray_amcl.reading.cast import assistants_among
from ray_amcl.reading.content import message_of, tool_message
from ray_amcl.reading.conversation import ASSISTANTS, ROLES, USERS, BadRecord, Message, is_tool
from ray_amcl.reading.source import Source

END_OF_UTTERANCE, END_OF_TURN = "__eou__", "__eot__"

_LIST = re.compile(r"""\[\s*(["'{\[].*["'}\])]\s*|array\(.*)?\]""", re.DOTALL)
_ROLE = re.compile(rf""": ?["']({"|".join(ROLES)})["']""", re.IGNORECASE)
# NumPy prints no commas between items, and wraps an inner list in `array(...)`.
_NUMPY = re.compile(
    r"""('(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?|[}\])])(\s+(?=['"{\[a]))?|array|,\s*dtype=[^)]*"""
)
# What else ends a turn, in a file where many records have it.
_SEPARATOR = re.compile(
    r"\s*(?:\|\|\||\|[A-Z]{3}\||\[(?:SEP|EO[A-Z])\]|<(?i:sep|eo[a-z])>"
    r"|<\|endoftext\|>|</s>| EOS\b)\s*"
)
_TOOL = r"(?:function|tool)(?:[ _](?:call|response|result|output))?|observation|ipython"
# A role stands at a line's start, after ###, in capitals, or among a chat template's tokens.
_MARKED = (
    r"(?:(?:^|(?<!#)##)[ \t<#*]*+(?=\w+(?: \w+)?[>*]*:)|(?-i:(?<= )(?=[A-Z]+:))"
    r"|<\|im_start\|>|<\|start_header_id\|>|<start_of_turn>|<\|)"
    r"({})(?:[>*]*:\**|\|>|\n|<\|end_header_id\|>)"
)
_ROLE_MARK, _ROLE_OR_TOOL_MARK = (
    re.compile(_MARKED.format("|".join(names)), re.IGNORECASE | re.MULTILINE)
    for names in (ROLES, [*ROLES, _TOOL])
)
_USES_TOOLS = re.compile(
    r"<(?:function|tool)_?call>|(?i:^\W*(?:function|tool)[ _](?:call|response|result|output):)"
    r"|^\W*(?:TOOL|FUNCTION|OBSERVATION):|[|>](?:tool|ipython|observation)[\n|<]",
    re.MULTILINE,
)
# A speaker's label: `Ann:`, `**Ann:**`, `[ann]`, `<ann>` or `Ann -`, perhaps with a time.
_TIME = r"[\[(]?(?:\d[\d/.,T -]{0,12})?\d:\d\d[\d:.,Z]{0,10}(?:\s?[AaPp][Mm])?[\])]?"
_LABEL = re.compile(
    rf"^[ \t]*(?:{_TIME}[ \t-]{{0,3}})?#* ?(?P<open>(?:[-*•] )?[*@]{{0,2}}(?P<bracket>[\[(<【])?)"
    r"(?P<name>\w[\w.'’-]{0,19}(?: (?!\d+:\d)\w[\w.]{0,19}(?: [A-Z]\w{0,19}|(?: \d+))?)??)"
    rf"(?: ?(?:{_TIME}|\([\w .-]{{1,30}}\)))?(?(bracket)[\])>】])"
    r"(?P<close>[*#]{0,2} ?[:：](?!//)(?:\*\*(?!\w))?| [-–—](?= )|\*\*|>(?= )|(?(bracket)|(?!)))",
    re.MULTILINE,
)
_ENDS = re.compile(r"</?s>|<\|(im_end|eot_id|end|endoftext|begin_of_text)\|>|<end_of_turn>|<bos>")


def parsed(value: Any, messages_only: bool = False) -> Any:
    """A list as JSON, Python or NumPy prints it. Anything else is left as it is."""
    if not isinstance(value, str) or not value.lstrip().startswith(("[", "{")):
        return value
    text, value = value, value.strip()
    has_messages = value.endswith(("]", "}")) and _ROLE.search(value)
    if not has_messages and (messages_only or not _LIST.fullmatch(value)):
        return text
    with suppress(ValueError):
        return json.loads(value)
    with suppress(ValueError, TypeError, SyntaxError, MemoryError):
        return ast.literal_eval(_NUMPY.sub(lambda m: (m[1] or "") + "," * bool(m[2]), value))
    if messages_only:
        return text
    raise BadRecord("a cell looks like a list of turns, but is neither JSON nor Python's spelling.")


def turns_in(text: str, source: Source, any_names: bool = False) -> list[Message]:
    """The messages of one text. With `any_names`, each label may be a speaker's."""
    pieces = split_turns(text, source)
    if not has_marks(text):
        if found := transcript("\n".join(pieces), source, any_names and len(pieces) == 1):
            return found
        # Where a mark ends each turn, only what opens a turn can be its speaker.
        named = labels_of(pieces) if len(pieces) > 1 else []
        if named and source.config.old_rules:
            named = list(filter(None, map(format_3.LABEL.match, pieces)))
        if len(named) == len(pieces):
            return labelled(named, source)
        has_roles = len(pieces) > 1 and any(map(_ROLE_MARK.search, pieces))
        if any_names and (has_roles or 2 * len(named) > len(pieces)):
            raise BadRecord("some turns of the text open with a speaker's name, and some do not.")
    return [message_of("", piece, source) for piece in pieces]


def labels_of(turns: Sequence[str]) -> list[re.Match[str]]:
    """The labels that open these turns. "Yes - no" and "(sighs) No" may be what is said."""
    labels = filter(None, map(_LABEL.match, turns))
    return [each for each in labels if ":" in _style(each) or each["bracket"] not in (None, "(")]


def labelled(labels: list[re.Match[str]], source: Source) -> list[Message]:
    return [_message(each["name"], each.string[each.end() :], source) for each in labels]


def split_at_labels(text: str) -> list[str]:
    """What stands above the first label, and then each speaker and text in turn.

    A transcript keeps to one style, so a label in another is part of a turn.
    """
    labels = list(_LABEL.finditer(text))
    # The first label sets the style, or the last if a prompt's instructions stand above them.
    style = labels and _style(labels[-bool(labels[0].start())])
    labels = [each for each in labels if _style(each) == style]
    names = [each["name"].lower() for each in labels]
    if style and ":" not in style and len(set(names)) < 2:
        return [text]
    ends = [each.start() for each in labels] + [len(text)]
    said = (text[each.end() : end] for each, end in zip(labels, ends[1:], strict=True))
    return [text[: ends[0]], *(each for turn in zip(names, said, strict=True) for each in turn)]


def _style(label: re.Match[str]) -> str:
    return (label["open"] + label["close"]).replace("：", ":").replace(" ", "").replace("#", "")


def are_speakers(names: Sequence[str]) -> bool:
    """Whether labels name speakers. A form's fields neither recur nor name an assistant."""
    distinct = tuple(dict.fromkeys(name.lower() for name in names))
    return len(distinct) > 1 and (len(distinct) < len(names) or bool(assistants_among(distinct)[0]))


def has_marks(text: str) -> bool:
    return END_OF_UTTERANCE in text or END_OF_TURN in text


def split_turns(text: str, source: Source) -> list[str]:
    """The turns between marks, the last of which is optional. With `__eot__`, that is the mark."""
    if END_OF_TURN in text:
        turns = [without_marks(turn) for turn in text.split(END_OF_TURN)]
    elif END_OF_UTTERANCE in text:
        turns = [turn.strip() for turn in text.split(END_OF_UTTERANCE)]
    elif not source.config.verbatim and source.often_has(_SEPARATOR):
        turns = _SEPARATOR.split(text.strip())
    else:
        return [text]
    return turns if turns[-1] or len(turns) == 1 else turns[:-1]


def without_marks(turn: str) -> str:
    if not has_marks(turn):
        return turn.strip()
    parts = turn.replace(END_OF_TURN, END_OF_UTTERANCE).split(END_OF_UTTERANCE)
    return " ".join(filter(None, map(str.strip, parts)))


def transcript(text: str, source: Source, any_names: bool = False) -> list[Message]:
    """The messages of `Human: ... Assistant: ...` or of a chat template; none, if it is neither."""
    if "[/INST]" in text:
        text = text.replace("[INST]", "\nuser:").replace("[/INST]", "\nassistant:")
    if not (any_names or ":" in text or "<" in text) or END_OF_UTTERANCE in text:
        return []
    text = _ENDS.sub("\n", text).strip()
    splits: list[Callable[[str], list[str]]] = []
    if any(map(text.lower().__contains__, USERS)):
        # `Function:` may well open a line of a reply, so tools speak only where one is called.
        has_tools = not source.config.verbatim and _USES_TOOLS.search(text)
        splits.append((_ROLE_OR_TOOL_MARK if has_tools else _ROLE_MARK).split)
    at_labels = format_3.LABEL.split if source.config.old_rules else split_at_labels
    splits += [at_labels] if any_names or text.endswith(":") else []
    for split in splits:
        opening, *pieces = map(str.strip, split(text))
        roles, texts = [role.lower() for role in pieces[::2]], pieces[1::2]
        # A prompt ends with the name of whoever is to answer. What stands above is a system prompt.
        is_cued = bool(texts) and not texts[-1]
        has_user = not {*USERS, "customer"}.isdisjoint(roles)
        if split is at_labels:
            fits = bool(roles) and (any_names or (has_user and is_cued and len(set(roles)) == 2))
        else:
            fits = has_user and not ASSISTANTS.isdisjoint(roles)
        if fits and (is_cued or not opening):
            said = zip(["system", *roles], [opening, *texts], strict=True)
            return [_message(role, each, source) for role, each in said if each]
    return []


def _message(name: str, text: str, source: Source) -> Message:
    role, text = normalize("NFKC", name).lower(), text.strip()
    return tool_message(role, text) if is_tool(role) else message_of(role, text, source)
