"""Embeds sentences with minilm.tir, and prints each beside the one closest to it in meaning."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Padding, Tokenizer, Truncation

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
# Where the model's authors cut longer text.
MAX_TOKENS = 256
PROGRAM = Path(__file__).resolve().with_suffix(".tir")
BINARIES = Path(os.environ.get("TORSH_BIN", PROGRAM.parent.parent / "target" / "release"))
SENTENCES = [
    "A man is playing a guitar on stage.",
    "The compiler turns loops into vector instructions.",
    "Heavy rain is expected tomorrow.",
    "Someone performs a song at a concert.",
    "Bring an umbrella, because the forecast says that it will be wet all day.",
    "SIMD code generation makes programs faster.",
]


def fetch_weights() -> None:
    """Downloads the weights into the hub's cache, and links them to where the program looks."""
    cached = Path(hf_hub_download(MODEL, "model.safetensors"))
    link = PROGRAM.with_suffix(".safetensors")
    if link.resolve() != cached.resolve():
        link.unlink(missing_ok=True)
        link.symlink_to(cached)


def tokenize(sentences: Sequence[str], limit: int = MAX_TOKENS) -> dict[str, NDArray[np.int64]]:
    """The program's inputs, with each sentence cut at `limit` tokens and padded to the longest."""
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
    truncation = Truncation(max_length=limit)
    rows = tokenizer.encode_batch(sentences, padding=Padding(), truncation=truncation)
    return {
        "ids": np.array([row.ids for row in rows], np.int64),
        "mask": np.array([row.attention_mask for row in rows], np.int64),
    }


def embed(sentences: Sequence[str]) -> NDArray[np.float32]:
    """One row of unit length for each sentence, computed by torsh-run."""
    fetch_weights()
    with tempfile.TemporaryDirectory() as folder:
        command = [str(BINARIES / "torsh-run"), str(PROGRAM), f"-output={folder}"]
        for name, array in tokenize(sentences).items():
            np.save(f"{folder}/{name}.npy", array)
            command.append(f"-input={name}={folder}/{name}.npy")
        subprocess.run(command, check=True)
        return np.asarray(np.load(f"{folder}/0.npy"))


def main() -> None:
    parser = argparse.ArgumentParser(prog="examples/minilm", description=__doc__)
    parser.add_argument("sentences", nargs="*", default=SENTENCES, help="two or more, in quotes")
    sentences = parser.parse_args().sentences
    if len(sentences) < 2:
        parser.error("give at least two sentences to compare")
    try:
        embeddings = embed(sentences)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")
    cosines = embeddings @ embeddings.T
    np.fill_diagonal(cosines, -np.inf)
    for sentence, row in zip(sentences, cosines, strict=True):
        print(f"{sentence}\n  closest ({row.max():.3f}): {sentences[row.argmax()]}")


if __name__ == "__main__":
    main()
