"""A conversation as plain text: what people and the assistant say, and no more."""

from collections.abc import Sequence
from itertools import dropwhile

from ray_amcl.reading.chat import roles_of
from ray_amcl.reading.conversation import SYSTEMS, Conversation

Exchange = tuple[str, str]  # all that was said since the last reply, and the next reply
Exchanges = Sequence[Exchange]


def turns_of(conversation: Conversation) -> list[str]:
    """Without a system prompt, roles, reasoning or the traffic of tools."""
    return [each.text for each in dropwhile(lambda m: m.role in SYSTEMS, conversation.messages)]


def text_of(conversation: Conversation) -> str:
    return "\n".join(turns_of(conversation))


def exchanges_of(conversation: Conversation, responder: str | None = None) -> list[Exchange]:
    """Each reply in words, unless it is masked or opens the conversation."""
    exchanges: list[Exchange] = []
    heard: list[str] = []
    for each, role in zip(conversation.messages, roles_of(conversation, responder), strict=True):
        if role == "system" or not each.text:
            continue
        if role == "assistant" and not each.masked and (heard or exchanges):
            exchanges.append(("\n".join(heard), each.text))
            heard = []
        else:
            heard.append(each.text)
    return exchanges
