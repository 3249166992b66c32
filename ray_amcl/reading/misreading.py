"""A check that needs no list of layouts: do the replies, as read, look like something said?"""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from ray_amcl.reading.cast import Cast, cast_of, leanings_in, speakers_in
from ray_amcl.reading.content import TOKEN
from ray_amcl.reading.conversation import SYSTEMS, USERS, BadRecord, Conversation
from ray_amcl.reading.marks import SAMPLE
from ray_amcl.reading.source import Source

# What a reply may look like, when most of a file's replies do, only if it was misread.
_SIGNS = {
    "a message's own JSON": re.compile(
        r"""\A[\[{(][\s\S]{0,200}?["'](role|from|speaker|author|sender|type)["']\s*[:,]\s*"""
        r"""["'](?i:user|human|assistant|gpt|bot|ai|model|system|text|output_text)["']"""
        r"""|\A\{[\s\S]{0,400}?["'](choices|candidates)["']\s*:\s*\[\s*\{\s*["'](index|message|content)"""
        r"|\A\[?(AI|Human|Chat)Message\(|\Acontent=['\"]"
    ),
    "a template's marks": re.compile(rf"\A(?![\s\S]*`)[\s\S]*?({TOKEN}|\[/?INST\]|<<SYS>>)"),
    "ids": re.compile(
        r"\A([0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|(?=\d*[a-f])[0-9a-f]{24,}"
        r"|[A-Za-z]\w{0,11}[_-](?=[A-Za-z]*\d)[A-Za-z0-9]{4,}|\d{15,}|\[(\d{3,6},\s*){8,}\d+\])\Z"
    ),
}


def checked(conversations: Iterator[Conversation], source: Source) -> Iterator[Conversation]:
    """The same conversations, once the first of them have passed."""
    first = list(islice(conversations, SAMPLE))
    replies = [
        (each.record, message.text)
        for each in first
        for message in each.messages[each.context or 1 :]
        if message.text and message.role not in USERS | SYSTEMS
    ]
    for kind, sign in _SIGNS.items() if not source.config.verbatim else ():
        alike = [(record, text) for record, text in replies if sign.search(text)]
        # A few ids that recur are the labels of a task.
        if 2 * len(alike) > len(replies) and 2 * len({text for _, text in alike}) > len(alike):
            source.number, text = alike[0]
            raise BadRecord(
                f"the replies, as read, look like {kind}: {text[:120]!r}. Say where the text is, "
                "with data.response_column and data.context_column, or data.text_column; each may "
                "be a path, as in 'answer.text'. If they are meant so, set data.verbatim=true."
            )
    _learn_cast(first, source)
    for each in first:
        source.number = each.record
        yield each
    yield from conversations


def _learn_cast(conversations: list[Conversation], source: Source) -> None:
    casts: list[Cast] = []
    for each in conversations:
        with suppress(BadRecord):  # which is raised again where its place is known
            casts += [cast_of(each.messages, None)] if each.context is None else []
    source.leanings.update(leanings_in(casts))
    shared = [names for cast in casts if not cast.has_assistant and (names := speakers_in(cast))]
    if 2 * len(shared) > len(casts) and not source.config.responder:
        source.audit.note(
            "No speaker's name is that of an assistant, so everyone's turns are responses. "
            "To learn one speaker's alone, name that one with data.responder."
        )
