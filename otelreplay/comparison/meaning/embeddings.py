"""Measures the similarity of two texts with a small embedding model, which runs locally through ONNX."""

import os
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from otelreplay.model.errors import OtelreplayError, first_line

MODEL = "Xenova/all-MiniLM-L6-v2"
_FILES = ("onnx/model.onnx", "tokenizer.json")
_TOKENS = 256  # The model was trained on this length, so longer texts are embedded in pieces.


def similarity(a: str, b: str) -> float:
    return float(_embedded(a) @ _embedded(b))


@lru_cache(maxsize=4096)
def _embedded(text: str) -> Any:
    import numpy as np

    session, tokenizer = _load(os.environ.get("OTELREPLAY_EMBEDDING_MODEL") or MODEL)
    first = tokenizer.encode(text)
    total = 0
    for piece in (first, *first.overflowing):
        ids = np.array([piece.ids], dtype=np.int64)
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        total += session.run(None, {need.name: given[need.name] for need in session.get_inputs()})[0][0].sum(
            axis=0
        )
    return total / np.linalg.norm(total)


@cache
def _load(model: str) -> tuple[Any, Any]:
    try:
        import onnxruntime
        from tokenizers import Tokenizer
    except ImportError as error:
        raise OtelreplayError(
            f"the semantic scorer needs {error.name}",
            fix="install the extra, as in: pip install '.[semantic]'",
        ) from error
    try:
        weights, vocabulary = (_file(model, name) for name in _FILES)
        onnxruntime.disable_telemetry_events()
        tokenizer = Tokenizer.from_file(vocabulary)
        tokenizer.no_padding()
        tokenizer.enable_truncation(_TOKENS)
        return onnxruntime.InferenceSession(weights, providers=["CPUExecutionProvider"]), tokenizer
    except Exception as error:  # Each of the three libraries raises its own error types.
        fix = f"set OTELREPLAY_EMBEDDING_MODEL to a folder with {' and '.join(_FILES)}"
        raise OtelreplayError(
            f"cannot load the embedding model ({first_line(error)})", place=model, fix=fix
        ) from error


def _file(model: str, name: str) -> str:
    """Finds a model file in a folder, or else in Hugging Face's cache, downloading it on first use."""
    if Path(model).is_dir():
        return str(Path(model, name))
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(model, name)
    return cached if isinstance(cached, str) else hf_hub_download(model, name)
