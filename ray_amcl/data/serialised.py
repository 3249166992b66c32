"""Turns that a file holds as one text: printed lists, transcripts, and marks between turns."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

from ray_amcl.data.dialogue import ASSISTANTS, ROLES, USERS, BadRecord, Message

END_OF_UTTERANCE, END_OF_TURN = "__eou__", "__eot__"

_PRINTED = re.compile(r"""\[\s*(["'{\[]|array\(|\]$)""")
_PRINTED_MESSAGES = re.compile(
    rf"""\[?\s*\{{.*?: ?["'](?i:{"|".join(ROLES)})["'].*\}}\s*\]?""", re.DOTALL
)
# NumPy prints no commas between items, and wraps an inner list in `array(...)`.
_NUMPY = re.compile(
    r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[}\])])(\s+(?=['"{\[a]))?|array|,\s*dtype=[^)]*"""
)
_MARK = (
    r"(?:(?:^|#{2,})[ \t]*[<#*]*(?=[^\n:]{1,40}:)|<\|im_start\|>|<\|start_header_id\|>"
    r"|<start_of_turn>|<\|)(NAME)(?:[>#*]*:\**|\|>|(?=\n)|<\|end_header_id\|>)"
)
_ROLE_MARK = re.compile(_MARK.replace("NAME", "|".join(ROLES)), re.IGNORECASE | re.MULTILINE)
_NAME_MARK = re.compile(r"^[ \t]*#* ?(\w[\w.'-]{0,19}(?: \w{1,20})?)#?:(?!//)", re.MULTILINE)
_ENDS = re.compile(r"</?s>|<\|(im_end|eot_id|end|endoftext|begin_of_text)\|>|<end_of_turn>|<bos>")


def parsed(value: Any, messages_only: bool = False) -> Any:
    """A list as JSON, Python or NumPy prints it. Anything else is left as it is."""
    if not isinstance(value, str) or not value.startswith(("[", "{")):
        return value
    is_list = (
        not messages_only and _PRINTED.match(value) and re.search(r"""["'{}\[\])]\s*\]$""", value)
    )
    if not is_list and not _PRINTED_MESSAGES.fullmatch(value):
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
