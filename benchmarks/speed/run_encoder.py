"""`localizer|peer MODEL TOKENS TEXTS.json VECTORS.npy`: embeds, and prints the seconds."""

import json
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np

# Each environment has only one of these.
lazy from sentence_transformers import SentenceTransformer

lazy from localizer import Encoder


def main(system: str, name: str, tokens: str, texts_file: str, vectors_file: str) -> None:
    if system == "localizer":
        embed = partial(Encoder(name).embed, max_tokens=int(tokens))
    else:
        model = SentenceTransformer(name, model_kwargs={"dtype": "float32"})
        model.max_seq_length = int(tokens)
        embed = partial(model.encode, normalize_embeddings=True)
    texts = json.loads(Path(texts_file).read_text())
    embed(texts[:16])
    start = time.perf_counter()
    vectors = embed(texts)
    print(time.perf_counter() - start)
    np.save(vectors_file, vectors.astype(float))


if __name__ == "__main__":
    main(*sys.argv[1:])
