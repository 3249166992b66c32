"""A context as a prompt of limited length. No context is refused."""

from bisect import bisect_left
from contextlib import suppress
from typing import NamedTuple

from ray_amcl.errors import UserError
from ray_amcl.models.pretrained.repairs import Message, opening
from ray_amcl.models.pretrained.template import Template, Tools, Unfit
from ray_amcl.reading.chat import tools_as_text

_MARK = "Marker"


class Prompt(NamedTuple):
    text: str
    tokens: list[int]
    cut: bool


def prompt_of(template: Template, context: list[Message], tools: Tools, limit: int) -> Prompt:
    """Of at most `limit` tokens. It is the messages that are cut, not the template."""
    whole = _spelt(template, context, tools, cut=False)
    if len(whole.tokens) <= limit:
        return whole
    if tools and len(whole.tokens) - len(_spelt(template, context, None).tokens) > limit // 2:
        tools = None  # or their definitions would crowd out what was said
    found = _shortened(template, context, tools, limit)
    if len(found.tokens) > limit:  # calls cannot be cut, as text can
        found = _shortened(template, [_user(_all_text(context))], None, limit)
    if len(found.tokens) > limit:
        raise UserError(
            f"model.max_context allows {limit} tokens, but the model's chat template takes "
            f"{len(found.tokens)} with the shortest turn."
        )
    return found


def _shortened(template: Template, context: list[Message], tools: Tools, limit: int) -> Prompt:
    """The oldest turns go first, and then the beginning of whatever is longest."""
    system, spoken = context[: opening(context)], context[opening(context) :]
    starts = _starts(spoken)
    longest = max(len(each["content"]) for each in system + spoken[starts[-1] :])

    def shortened(by: int) -> Prompt:
        gone = min(by, len(starts) - 1)
        kept, length = system + spoken[starts[gone] :], longest - (by - gone)
        ends = [each | {"content": each["content"][-length:]} for each in kept]
        return _spelt(template, ends if by > gone else kept, tools)

    most = len(starts) - 1 + max(longest - 1, 0)
    # A whole turn is enough in most cases, and takes far fewer tries to find.
    by_turns = len(shortened(len(starts) - 1).tokens) <= limit
    cuts = range(len(starts) - 1 if by_turns else most)
    return shortened(bisect_left(cuts, True, key=lambda by: len(shortened(by).tokens) <= limit))


def _starts(spoken: list[Message]) -> list[int]:
    """Where a cut context may begin: a result keeps its call, and the last also its question."""
    roles = [each["role"] for each in spoken]
    last = len(roles) - 1
    if roles[-1:] == ["tool"]:
        last = max((at for at, role in enumerate(roles) if role == "user"), default=0)
    return [0, *(at for at in range(1, last + 1) if roles[at] != "tool")]


def _spelt(template: Template, context: list[Message], tools: Tools, cut: bool = True) -> Prompt:
    text = _written(template, context, tools)
    return Prompt(text, template.encode(text), cut)


def _written(template: Template, context: list[Message], tools: Tools) -> str:
    """In the nearest form that the template takes, since one odd exchange must not end a run."""
    with suppress(Unfit):
        return template.render(template.fit(context, tools), tools)
    for plainer in (context, tools_as_text(context)):
        with suppress(Unfit):
            return template.render(template.fit(plainer))
    return template.render(template.fit([_user(_MARK)])).replace(_MARK, _all_text(context))


def _all_text(context: list[Message]) -> str:
    return "\n".join(each["content"] for each in tools_as_text(context))


def _user(text: str) -> Message:
    return {"role": "user", "content": text}
