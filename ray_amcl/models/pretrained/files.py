"""Finding, opening and saving a model's files. None is ever run as code, or unpickled."""

import json
import logging
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from ray_amcl.cache import digest
from ray_amcl.errors import UserError
from ray_amcl.reading.opening import file_digest

_SMALL_FILES = ("*.json", "*.jinja", "*.model", "*.spm", "*.txt")
_WEIGHTS = "model*.safetensors"
# Or the library would download kernels: its own choice for a GPU, or any that config.json names.
_NO_CODE = {"trust_remote_code": False, "attn_implementation": None, "experts_implementation": None}

log = logging.getLogger(__name__)


def library(name: str = "transformers") -> Any:
    try:
        is_first = name in ("peft", "bitsandbytes") and "bitsandbytes" not in sys.modules
        if is_first and find_spec("bitsandbytes"):  # peft imports it wherever it is installed
            with _without_hub_kernels():
                import_module("bitsandbytes")
        return import_module(name)
    except ImportError as error:
        extra = "qlora" if name == "bitsandbytes" else "pretrained"
        raise UserError(
            f"model.name=pretrained needs the `{name}` package. In a clone of ray-amcl, "
            f'run: pip install ".[{extra}]"'
        ) from error


@contextmanager
def _without_hub_kernels() -> Iterator[None]:
    """As it is imported, bitsandbytes has `kernels` download code, or warns that it could not."""
    hidden, warner = sys.modules.get("kernels"), logging.getLogger("bitsandbytes.backends.cpu.ops")
    sys.modules["kernels"], warner.disabled = None, True  # type: ignore[assignment]
    try:
        yield
    finally:
        del sys.modules["kernels"]
        sys.modules.update({"kernels": hidden} if hidden else {})


def folder_of(path: str, revision: str | None) -> Path:
    """The folder of `path`. Of a name, all but the weights are downloaded first."""
    library()
    if not Path(path).is_absolute():  # the settings have made every folder so
        return _download(path, revision, _SMALL_FILES)
    if not Path(path).is_dir():
        raise UserError(f"model.path: there is no folder {path}.")
    return Path(path)


def locate(path: str, revision: str | None, *, weights: bool) -> Path:
    """The folder of `path`, a name being downloaded first: with its `weights`, or all but those."""
    folder = folder_of(path, revision)
    if not Path(path).is_absolute():
        if not weights:
            return folder
        if not any(folder.glob(_WEIGHTS)):
            log.info("Downloading the weights of %s.", path)
        # Not by transformers, which would have the hub convert a model without safetensors.
        _download(path, folder.name, (_WEIGHTS,))
    if (folder / "adapter_config.json").exists():
        raise UserError(f"model.path: {path} holds an adapter. Merge it into its model first.")
    if not any(folder.glob(_WEIGHTS)):
        raise UserError(
            f"model.path: {path} has no model.safetensors. A pytorch_model.bin is a pickle, which "
            "ray-amcl never loads: if you trust it, open it yourself and call `save_pretrained`."
        )
    return folder


@lru_cache  # a sweep asks once for each trial
def _download(name: str, revision: str | None, patterns: tuple[str, ...]) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    try:
        with disable_progress_bars():  # they would break into ours
            found = snapshot_download(
                name, revision=revision, allow_patterns=list(patterns), ignore_patterns="*/*"
            )
    except Exception as error:  # a proxy's and a connection's come from the HTTP client as they are
        raise UserError(
            f"model.path: {name} is no folder here, and huggingface.co did not give a model of "
            f"that name{f' at {revision}' if revision else ''}. Check the spelling, the network "
            f"and any proxy; a private or gated model needs `hf auth login`. ({_gist(error)})"
        ) from error
    return Path(found)


def identity(path: str, revision: str | None) -> str:
    """Changes when the weights, the tokeniser or the template do."""
    folder = locate(path, revision, weights=False)
    if not Path(path).is_absolute():
        return folder.name  # the hub's commit
    files = sorted(file for pattern in (*_SMALL_FILES, _WEIGHTS) for file in folder.glob(pattern))
    return digest(*(_content(file, file.stat().st_mtime_ns) for file in files))


@lru_cache(maxsize=1024)
def _content(file: Path, modified: int) -> str:
    return file.name + file_digest(file)


def open_config(folder: Path) -> Any:
    """The architecture, if it is one that can be taught to reply."""
    transformers = library()
    if not (folder / "config.json").is_file():
        raise UserError(f"model.path: {folder} has no config.json, so it is not a whole model.")
    with _opening(folder):
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    kind = type(config)
    if config.is_encoder_decoder:
        writes = kind in transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING
    else:
        # BERT and its kin open as causal models too, and would then read the answer.
        peeks = kind in transformers.MODEL_FOR_MASKED_LM_MAPPING and not getattr(
            config, "is_decoder", False
        )
        causal = kind in transformers.MODEL_FOR_CAUSAL_LM_MAPPING and not peeks
        writes = causal or takes_images(config)
    if not writes:
        raise UserError(
            f"model.path: {folder} holds a {config.model_type}, which is neither a causal nor an "
            "encoder-decoder language model."
        )
    if config.model_type == "rwkv" and torch.cuda.is_available():  # whatever `use_kernels` says
        raise UserError(
            "model.path: where there is a GPU, an RWKV downloads code, which ray-amcl never runs. "
            "Hide the GPU with CUDA_VISIBLE_DEVICES=, or choose another model."
        )
    if getattr(config, "quantization_config", None):
        raise UserError(f"model.path: the weights in {folder} are quantised, so they cannot learn.")
    return config


def takes_images(config: Any) -> bool:
    """Whether the library opens it only with its vision tower, as it does Mistral 3."""
    transformers, kind = library(), type(config)
    return (
        kind in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
        and kind not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
        and not config.is_encoder_decoder
    )


def open_tokeniser(folder: Path) -> Any:
    with _opening(folder):
        tokeniser = library().AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        # Where a processor keeps it, which the tokeniser does not read.
        if not tokeniser.chat_template and (file := folder / "chat_template.json").is_file():
            tokeniser.chat_template = json.loads(file.read_bytes())["chat_template"]
    # Without its files, a tokeniser opens all the same, and knows no word.
    if not any((folder / name).is_file() for name in _vocabulary_files(tokeniser)):
        raise UserError(f"model.path: {folder} has no tokeniser. Save that there too.")
    return tokeniser


def _vocabulary_files(tokeniser: Any) -> list[str]:
    return ["tokenizer.json", *(tokeniser.vocab_files_names.values() or ["tokenizer_config.json"])]


def open_network(folder: Path, device: torch.device | None = None, **options: Any) -> Any:
    config = open_config(folder)
    if device:  # with its index, since the threads that load it have a current GPU of their own
        options["device_map"] = torch.empty(0, device=device).device
    return _open_as(_auto_class(config), folder, config, **options)


def skeleton(folder: Path) -> Any:
    """The network without its weights, which takes no memory."""
    config = open_config(folder)
    with _opening(folder), torch.device("meta"):
        return getattr(library(), _auto_class(config)).from_config(config, **_NO_CODE)


def _auto_class(config: Any) -> str:
    if takes_images(config):
        return "AutoModelForImageTextToText"
    return "AutoModelForSeq2SeqLM" if config.is_encoder_decoder else "AutoModelForCausalLM"


def open_encoder(folder: Path) -> Any:
    with _opening(folder):
        config = library().AutoConfig.from_pretrained(folder, trust_remote_code=False)
    return _open_as("AutoModel", folder, config)


def _open_as(kind: str, folder: Path, config: Any, **options: Any) -> Any:
    transformers = library()
    options = {"dtype": torch.float32} | options  # 16-bit weights would round small updates away
    with _opening(folder), _without_progress_bars():
        _refuse_pickles(folder, config)
        network, found = getattr(transformers, kind).from_pretrained(
            folder,
            use_safetensors=True,
            use_kernels=False,
            output_loading_info=True,
            **_NO_CODE,
            **options,
        )
        if missing := sorted(found["missing_keys"]):  # they would start from random numbers
            raise ValueError(f"it lacks {len(missing)} of its weights, such as {missing[0]}")
    return network


def _refuse_pickles(folder: Path, config: Any) -> None:
    """`use_safetensors` does not hold for the files that a config or an index of shards names."""
    named = [getattr(config, "transformers_weights", None) or "model.safetensors"]
    if (index := folder / "model.safetensors.index.json").is_file():
        named += json.loads(index.read_bytes())["weight_map"].values()
    for name in named:
        if not name.endswith(".safetensors"):
            raise ValueError(f"it names {name} as weights, and only safetensors are ever loaded")


def processor_files(folder: Path) -> dict[str, bytes]:
    """A server needs them to open a model with a vision tower."""
    return {file.name: file.read_bytes() for file in sorted(folder.glob("*processor_config.json"))}


def saved(network: Any, tokeniser: Any, **options: Any) -> dict[str, bytes]:
    """What `save_pretrained` writes, by name."""
    with tempfile.TemporaryDirectory() as folder, _without_progress_bars():
        network.save_pretrained(folder, **options)
        tokeniser.save_pretrained(folder)
        files = filter(Path.is_file, Path(folder).rglob("*"))
        return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


@contextmanager
def _opening(folder: Path) -> Iterator[None]:
    try:
        yield
    except (MemoryError, torch.OutOfMemoryError, UserError):
        raise
    except Exception as error:  # each file has its own parser, and each parser its own errors
        if "DefaultCPUAllocator" in str(error):
            raise
        if "trust_remote_code" in str(error):
            reason = "it takes code of its own to open, and ray-amcl never runs a model's code"
        else:
            reason = _gist(error)
        raise UserError(f"Cannot open the model in {folder}: {reason}.") from error


@contextmanager
def _without_progress_bars() -> Iterator[None]:
    bars = library().utils.logging
    shown = bars.is_progress_bar_enabled()
    bars.disable_progress_bar()
    try:
        yield
    finally:
        if shown:
            bars.enable_progress_bar()


def _gist(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
