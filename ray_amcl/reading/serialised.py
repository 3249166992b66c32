"""Turns that a file holds as one text: printed lists, transcripts, and marks between turns."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

from ray_amcl.reading.dialogue import ASSISTANTS, ROLES, USERS, BadRecord, Message

END_OF_UTTERANCE, END_OF_TURN = "__eou__", "__eot__"

_LIST = re.compile(r"""\[\s*(["'{\[].*["'}\])]\s*|array\(.*)?\]""", re.DOTALL)
_ROLE = re.compile(rf""": ?["']({"|".join(ROLES)})["']""", re.IGNORECASE)
# NumPy prints no commas between items, and wraps an inner list in `array(...)`.
_NUMPY = re.compile(
    r"""('(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?|[}\])])(\s+(?=['"{\[a]))?|array|,\s*dtype=[^)]*"""
)
# A role stands at a line's start, after ###, in capitals, or among a chat template's tokens.
_ROLE_MARK = re.compile(
    r"(?:(?:^|(?<!#)##)[ \t<#*]*+(?=\w+[>*]*:)|(?-i:(?<= )(?=[A-Z]+:))"
    r"|<\|im_start\|>|<\|start_header_id\|>|<start_of_turn>|<\|)"
    rf"({'|'.join(ROLES)})(?:[>*]*:\**|\|>|\n|<\|end_header_id\|>)",
    re.IGNORECASE | re.MULTILINE,
)
_NAME_MARK = re.compile(r"^[ \t]*#* ?(\w[\w.'-]{0,19}(?: \w{1,20})?)#?:(?!//)", re.MULTILINE)
_ENDS = re.compile(r"</?s>|<\|(im_end|eot_id|end|endoftext|begin_of_text)\|>|<end_of_turn>|<bos>")


def parsed(value: Any, messages_only: bool = False) -> Any:
    """A list as JSON, Python or NumPy prints it. Anything else is left as it is."""
    if not isinstance(value, str) or not value.startswith(("[", "{")):
        return value
    has_messages = value.endswith(("]", "}")) and _ROLE.search(value)
    if not has_messages and (messages_only or not _LIST.fullmatch(value)):
        return value
    with suppress(ValueError):
        return json.loads(value)
    with suppress(ValueError, TypeError, SyntaxError, MemoryError):
        return ast.literal_eval(_NUMPY.sub(lambda m: (m[1] or "") + "," * bool(m[2]), value))
    if messages_only:
        return value
    raise BadRecord("a cell looks like a list of turns, but is neither JSON nor Python's spelling.")


def split_turns(text: str) -> list[str]:
    """The turns between marks, the last of which is optional. With `__eot__`, that is the mark."""
    if END_OF_TURN in text:
        turns = [without_marks(turn) for turn in text.split(END_OF_TURN)]
    else:
        turns = [turn.strip() for turn in text.split(END_OF_UTTERANCE)]
    return turns if turns[-1] or len(turns) == 1 else turns[:-1]


def without_marks(turn: str) -> str:
    if "__" not in turn:
        return turn.strip()
    parts = turn.replace(END_OF_TURN, END_OF_UTTERANCE).split(END_OF_UTTERANCE)
    return " ".join(filter(None, map(str.strip, parts)))


def transcript(text: str, any_names: bool = False) -> list[Message]:
    """The messages of `Human: ... Assistant: ...` or of a chat template; none, if it is neither."""
    if "[/INST]" in text:
        text = text.replace("[INST]", "\nuser:").replace("[/INST]", "\nassistant:")
    if (":" not in text and "<" not in text) or END_OF_UTTERANCE in text:
        return []
    text = _ENDS.sub("\n", text).strip()
    for mark in (_ROLE_MARK, _NAME_MARK):
        opening, *pieces = map(str.strip, mark.split(text))
        roles, texts = [role.lower() for role in pieces[::2]], pieces[1::2]
        # A prompt ends with the name of whoever is to answer. What stands above is a system prompt.
        is_cued = bool(texts) and not texts[-1]
        has_user = not {*USERS, "customer"}.isdisjoint(roles)
        if mark is _ROLE_MARK:
            fits = has_user and not ASSISTANTS.isdisjoint(roles)
        else:
            fits = bool(roles) and (any_names or (has_user and is_cued and len(set(roles)) == 2))
        if fits and (is_cued or not opening):
            messages = map(Message, ["system", *roles], [opening, *texts])
            return [message for message in messages if message.text]
    return []
