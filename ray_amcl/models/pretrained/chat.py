"""Chat messages as a model's own tokens."""

import json
import re
from bisect import bisect_left
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from jinja2 import TemplateError

from ray_amcl.corpus.messages import ChatMessage, message
from ray_amcl.errors import UserError

# For a model without a template. Being one itself, it is saved with the tokeniser.
_CAUSAL_TEMPLATE = (
    "{{ bos_token or '' }}{% for message in messages %}"
    "{{ message.role | capitalize }}: {{ message.content }}"
    "{{ eos_token if message.role == 'assistant' }}{{ '\\n' }}{% endfor %}"
    "{{ 'Assistant:' if add_generation_prompt }}"
)
_ENCODER_TEMPLATE = (
    "{{ bos_token or '' }}{% for message in messages %}{{ ' ' if not loop.first }}"
    "{{ message.role | capitalize }}: {{ message.content }}{% endfor %}{{ eos_token }}"
)
# Some templates state the date, which would make a run differ from one day to the next.
_TODAY = datetime(2025, 1, 1)
_DATE = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
_MARK = "Marker"
_THINK, _THOUGHT = "<think>", "</think>"


class Chat:
    """A tokeniser and its template, whose ways are found out by rendering a marker with it."""

    def __init__(self, tokeniser: Any, config: Any, max_context: int, max_response: int) -> None:
        self.tokeniser, self.causal = tokeniser, not config.is_encoder_decoder
        if not tokeniser.chat_template:
            tokeniser.chat_template = _CAUSAL_TEMPLATE if self.causal else _ENCODER_TEMPLATE
        # In its text, since transformers lets no function of ours reach a template.
        self._template = _DATE.sub(
            lambda call: json.dumps(_TODAY.strftime(call[2])), tokeniser.get_chat_template()
        )
        user, marked = message("user", "Hello"), [message("user", _MARK)]
        self._takes_parts = False  # a template that also takes images may want a list of them
        self._takes_parts = not self._shows(marked)
        if self._takes_parts and not self._shows(marked):
            self._takes_parts = False
            self._render(marked)  # raises the template's own complaint, if it has one
            raise UserError("model.path: the model's chat template leaves out what the user says.")
        self._opens_thinking = self.causal and _is_thinking(self._render(marked).split(_MARK)[-1])
        self._takes_system = self._shows([message("system", _MARK), user])
        self._lets_assistant_open = self._shows([message("assistant", _MARK), user])
        self._lead, self.end = self._frame_of_a_response(user)

        # A causal model's positions hold both sides, and an encoder-decoder has them for each.
        positions = getattr(config.get_text_config(), "max_position_embeddings", None) or 0
        positions = positions if positions > 0 else 1 << 30
        self.max_response = min(max_response, positions // 2 if self.causal else positions)
        self.max_context = min(max_context, positions - self.causal * self.max_response)
        self.max_reply = positions - (self.max_context if self.causal else 1)

    def prompt(self, context: Sequence[ChatMessage]) -> list[int]:
        """The tokens that a reply follows."""
        return self._fitted(context)[1]

    def example(self, context: Sequence[ChatMessage], response: str) -> tuple[list[int], list[int]]:
        """The prompt, and the tokens to learn. A response that is cut loses its end token."""
        text, prompt = self._fitted(context)
        if self.causal:
            # Alone, a response may be split otherwise, or be given a space in front.
            whole = self._encode(text + self._lead + response)
            follows = whole[: len(prompt)] == prompt
            target = whole[len(prompt) :] if follows else self._encode(self._lead + response)
        else:
            target = self.tokeniser(text_target=response, verbose=False)["input_ids"]
        if target[-1:] != [self.end]:
            target = [*target, self.end]
        return prompt, target[: self.max_response]

    def cuts(self, context: Sequence[ChatMessage], response: str) -> tuple[bool, bool]:
        """Whether `example` shortens the context, and whether the response."""
        whole = self._encode(self._render(self._adapted(context)))
        return len(whole) > self.max_context, self.example(context, response)[1][-1] != self.end

    def text(self, tokens: Sequence[int]) -> str:
        """The answer, without any reasoning before it. Reasoning that never ends gave none."""
        written = _THINK * self._opens_thinking + self.tokeniser.decode(tokens)
        if _is_thinking(written):
            return ""
        if _THOUGHT in written:
            tokens = self._encode(written.rpartition(_THOUGHT)[2])
        return self.tokeniser.decode(tokens, skip_special_tokens=True).strip()

    def _fitted(self, context: Sequence[ChatMessage]) -> tuple[str, list[int]]:
        """The prompt as text and as tokens. It is the messages that are cut, not the template."""
        text = self._render(self._adapted(context))
        if len(tokens := self._encode(text)) <= self.max_context:
            return text, tokens
        system = [each for each in context if each["role"] == "system"]
        spoken = [each for each in context if each["role"] != "system"]
        longest = max(len(each["content"]) for each in [*system, spoken[-1]])

        def shortened(by: int) -> str:
            """The oldest turns go first, and then the beginning of whatever is longest."""
            gone = min(by, len(spoken) - 1)
            kept = longest - (by - gone)
            ends = [message(m["role"], m["content"][-kept:]) for m in system + spoken[gone:]]
            return self._render(self._adapted(ends if by > gone else system + spoken[gone:]))

        cuts = range(len(spoken) - 1 + longest)
        least = bisect_left(
            cuts, True, key=lambda by: len(self._encode(shortened(by))) <= self.max_context
        )
        if least not in cuts:
            needed = len(self._encode(shortened(cuts[-1])))
            raise UserError(
                f"model.max_context allows {self.max_context} tokens, but the model's chat "
                f"template takes {needed} with the shortest turn."
            )
        return shortened(least), self._encode(shortened(least))

    def _adapted(self, context: Sequence[ChatMessage]) -> list[ChatMessage]:
        """In a form that the template accepts, with no word lost."""
        system = [each for each in context if each["role"] == "system"]
        spoken = [each for each in context if each["role"] != "system"]
        folds = bool(system) and not self._takes_system
        if spoken[0]["role"] == "assistant" and (folds or not self._lets_assistant_open):
            spoken.insert(0, message("user", ""))
        if not folds:
            return system + spoken
        opening = "\n\n".join(each["content"] for each in [*system, spoken[0]])
        return [message("user", opening.strip()), *spoken[1:]]

    def _frame_of_a_response(self, user: ChatMessage) -> tuple[str, int]:
        """The text between a prompt and its response, and the token that ends the response."""
        lead, ends = "", [self.tokeniser.eos_token_id]
        if self.causal:
            prompt = self._render([user])
            whole = self._render([user, message("assistant", _MARK)], prompting=False)
            before, _, after = whole.partition(_MARK)
            lead = before[len(prompt) :] if before.startswith(prompt) else ""
            if (
                self._opens_thinking and _THOUGHT not in lead
            ):  # or the response would be learnt as reasoning
                lead += _THOUGHT
            added = self.tokeniser.added_tokens_decoder
            ends = [t for t in self._encode(after) if t in added and added[t].special] + ends
        if ends[0] is None:
            raise UserError("model.path: the model's tokeniser has no token to end a reply with.")
        return lead, ends[0]

    def _shows(self, messages: list[ChatMessage]) -> bool:
        """Some templates refuse what they have no place for, and some drop it in silence."""
        try:
            return _MARK in self._render(messages)
        except UserError:
            return False

    def _render(self, messages: list[ChatMessage], prompting: bool = True) -> str:
        parts = [m | {"content": [{"type": "text", "text": m["content"]}]} for m in messages]
        try:
            return self.tokeniser.apply_chat_template(
                parts if self._takes_parts else messages,
                chat_template=self._template,
                tokenize=False,
                add_generation_prompt=prompting,
                enable_thinking=False,  # a corpus's responses come without reasoning
            )
        except (TemplateError, TypeError, ValueError) as error:
            roles = ", ".join(each["role"] for each in messages)
            raise UserError(
                f"model.path: the model's chat template fails on turns of {roles}: {error}"
            ) from error

    def _encode(self, text: str) -> list[int]:
        return self.tokeniser(text, add_special_tokens=False, verbose=False)["input_ids"]


def _is_thinking(text: str) -> bool:
    return text.rfind(_THINK) > text.rfind(_THOUGHT)
