"""Contexts and replies as a model's own tokens."""

from typing import Any, NamedTuple

from ray_amcl.errors import UserError
from ray_amcl.models.pretrained.prompts import prompt_of
from ray_amcl.models.pretrained.repairs import Message
from ray_amcl.models.pretrained.template import Template, Tools

_MARK = "Marker"
_THINK, _THOUGHT = "<think>", "</think>"
# What opens and closes reasoning: in most templates, in Gemma's, and in Mistral's.
_REASONING = ((_THINK, _THOUGHT), ("<|channel>", "<channel|>"), ("[THINK]", "[/THINK]"))
_UNLIMITED = 1 << 30


class Example(NamedTuple):
    prompt: list[int]
    target: list[int]  # the tokens to learn


class Chat:
    """A template, and the room that a model has for each side."""

    def __init__(
        self, tokeniser: Any, config: Any, max_context: int, max_response: int | None
    ) -> None:
        self.tokeniser, self.causal = tokeniser, not config.is_encoder_decoder
        self.template = Template(tokeniser, self.causal)
        self._opens_thinking, self._lead, self.end_of_turn = self._frame_of_a_response()
        self.end = self.end_of_turn  # what a reply is taught to end with. Adapters may need another
        # Such as a channel's name. It is given to the model, so that no reply has a word of it.
        header = "" if _THOUGHT in self._lead else self._lead.rstrip()
        self._header = self.template.encode(header)

        positions = getattr(config.get_text_config(), "max_position_embeddings", None) or 0
        self.positions = positions if positions > 0 else _UNLIMITED
        self._max_context = min(max_context, self.positions)
        # A causal model's positions hold both sides, and an encoder-decoder has them for each.
        self._share = self.positions // 2 if self.causal else self.positions
        self._max_response = max_response and min(max_response, self._share)
        room = self._room_beside(self._max_response or self._share)
        self.max_reply = self.positions - (room + len(self._header) if self.causal else 1)

    @property
    def extent(self) -> str:
        """How much of a response is learnt."""
        if self._max_response:
            return f"{self._max_response} a turn"
        limited = self.positions < _UNLIMITED
        return f"whole turns within {self.positions}" if limited else "whole turns"

    def prompt(self, context: list[Message], tools: Tools = None) -> list[int]:
        """The tokens that a reply follows."""
        room = self._room_beside(self._max_response or self._share)
        return prompt_of(self.template, context, tools, room).tokens + self._header

    def example(self, context: list[Message], response: str, tools: Tools = None) -> Example:
        """A response that is cut loses its end token."""
        return self.example_and_cut(context, response, tools)[0]

    def example_and_cut(
        self, context: list[Message], response: str, tools: Tools = None
    ) -> tuple[Example, bool]:
        """And whether the context had to be shortened."""
        prompt = prompt_of(self.template, context, tools, self._room_beside(self._max_response))
        target = self._target(prompt.text, prompt.tokens, response)[: self._max_response]
        if self.causal and len(prompt.tokens) + len(target) > self.positions:
            # The context gives way, down to its own half of the positions.
            room = self._room_beside(min(len(target), self._share))
            prompt = prompt_of(self.template, context, tools, room)
        left = self.positions - self.causal * len(prompt.tokens)
        return Example(prompt.tokens, target[:left]), prompt.cut

    def text(self, tokens: list[int]) -> str:
        """The answer, without any reasoning before it. Reasoning that never ends gave none."""
        written = _THINK * self._opens_thinking + self._decode(tokens)
        for opener, closer in _REASONING:
            if written.rfind(opener) > written.rfind(closer):
                return ""
            if closer in written:
                written = written.rpartition(closer)[2]
                tokens = self.template.encode(written)
        return self._decode(tokens, skip_special_tokens=True).strip()

    def _decode(self, tokens: list[int], **options: bool) -> str:
        # Pythia's tokeniser asks for a tidying of spaces that transformers refuses with a warning.
        tidy = False if self.causal else None
        return self.tokeniser.decode(tokens, clean_up_tokenization_spaces=tidy, **options)

    def _room_beside(self, response: int | None) -> int:
        """For a prompt, beside a response of so many tokens."""
        return min(self._max_context, self.positions - self.causal * (response or 0))

    def _target(self, text: str, prompt: list[int], response: str) -> list[int]:
        if self.causal:
            # Alone, a response may be split otherwise, or be given a space in front.
            whole = self.template.encode(text + self._lead + response)
            follows = whole[: len(prompt)] == prompt
            target = (
                whole[len(prompt) :] if follows else self.template.encode(self._lead + response)
            )
        else:
            target = self.tokeniser(text_target=response, verbose=False)["input_ids"]
        return target if target[-1:] == [self.end] else [*target, self.end]

    def _frame_of_a_response(self) -> tuple[bool, str, int]:
        """Whether a prompt opens reasoning, the text before a response, and the token after it."""
        thinking, lead, ends = False, "", [self.tokeniser.eos_token_id]
        if self.causal:
            template, user = self.template, {"role": "user", "content": "Hello"}
            prompt = template.render(template.fit([user]))
            exchange = template.fit([user, {"role": "assistant", "content": _MARK}])
            before, _, after = template.render(exchange, prompting=False).partition(_MARK)
            lead = before[len(prompt) :] if before.startswith(prompt) else ""
            tail = prompt.rpartition("Hello")[2]
            thinking = tail.rfind(_THINK) > tail.rfind(_THOUGHT)
            if thinking and _THOUGHT not in lead:
                lead += _THOUGHT  # or the response would be learnt as reasoning
            ends = [t for t in template.encode(after) if t in special_tokens(self.tokeniser)] + ends
        if ends[0] is None:
            raise UserError("model.path: the model's tokeniser has no token to end a reply with.")
        return thinking, lead, ends[0]


def special_tokens(tokeniser: Any) -> set[int]:
    return {token for token, added in tokeniser.added_tokens_decoder.items() if added.special}
