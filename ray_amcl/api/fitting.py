"""A model's chat template as the test that each exported line must pass."""

from pathlib import Path
from typing import Any

from ray_amcl.export.export import TemplateFitter
from ray_amcl.export.forms import LeftOut
from ray_amcl.reading.chat import ChatMessage


def fit_to(path: str | None, revision: str | None = None) -> TemplateFitter | None:
    if not path:
        return None
    from ray_amcl.models.pretrained.template import Unfit, open_template

    template = open_template(str(Path(path).expanduser()), revision)

    def fit(messages: list[ChatMessage], tools: list[Any] | None) -> list[ChatMessage]:
        try:
            return template.fit(messages, tools)
        except Unfit as error:
            raise LeftOut(str(error)) from error

    return fit
