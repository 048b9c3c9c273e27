"""The encoder. Tests of the default one download it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoTokenizer
from werkzeug.wrappers import Response

from localizer import Encoder, EncoderError
from localizer.encoding.encoder import DEFAULT_ENCODER
from localizer.encoding.granite import Int8Linear, is_int8_supported
from localizer.encoding.model_files import DEFAULT_REVISION, ModelFiles
from tests.support.git_http import serve_app
from tests.support.tiny_encoder import save_tiny_encoder

TEXTS = [
    "Customers never get the confirmation email",
    "def send_receipt(to): smtp.deliver(to, order.summary())",
    "def area(r): return math.pi * r ** 2",
    "",
    "größe 🙂 [SEP] <|padding|>",
    Path(__file__).read_text(),  # Longer than the local attention window, and than `max_tokens`.
]
needs_int8 = pytest.mark.skipif(not is_int8_supported(), reason="int8 needs x86 with AVX2")


@pytest.fixture(scope="module")
def default_encoder():
    encoder = Encoder(DEFAULT_ENCODER)
    encoder.load()
    return encoder


@pytest.fixture(scope="module")
def default_directory(default_encoder):
    return ModelFiles(DEFAULT_ENCODER, True, DEFAULT_REVISION).find_directory()


def run_python(script, **env):
    return subprocess.check_output([sys.executable, "-c", script], env=os.environ | env, text=True)


@pytest.mark.parametrize("max_tokens", [66, 512])
def test_the_base_encoder_matches_transformers(default_directory, max_tokens):
    vectors = Encoder(DEFAULT_ENCODER, "none").embed(TEXTS, max_tokens)
    report, mail, circle = vectors[:3].astype(float)
    assert report @ mail > report @ circle

    tokenizer = AutoTokenizer.from_pretrained(default_directory, pad_token="[PAD]")
    batch = tokenizer(
        TEXTS, padding=True, truncation=True, max_length=max_tokens, return_tensors="pt"
    )
    with torch.no_grad():
        states = AutoModel.from_pretrained(default_directory, dtype=torch.float32)(**batch)[0]
    expected = torch.nn.functional.normalize(states[:, 0]).numpy()
    assert (vectors * expected).sum(axis=1).min() > 0.998


def test_a_vector_does_not_depend_on_its_batch(default_encoder):
    unbatched = np.concatenate([default_encoder.embed([text], 128) for text in TEXTS])
    np.testing.assert_array_equal(default_encoder.embed(TEXTS * 9, 128), np.tile(unbatched, (9, 1)))


def test_the_default_encoders_identity_is_stable(default_encoder):
    """The name of the vector table contains it, so a change would discard stored embeddings."""
    assert default_encoder.identity == "b0bfb55886ee69d9"


def test_a_copy_of_the_default_encoder_has_its_identity(
    default_encoder, default_directory, tmp_path
):
    assert (
        Encoder(shutil.copytree(default_directory, tmp_path / "copy")).identity
        == default_encoder.identity
    )


def test_a_directory_is_identified_by_its_weights_and_not_their_mtimes(encoder, tmp_path):
    assert Encoder(save_tiny_encoder(tmp_path / "same")).identity == encoder.identity
    assert Encoder(save_tiny_encoder(tmp_path / "other", seed=1)).identity != encoder.identity


def test_the_default_encoder_ignores_a_newer_commit_of_the_hub(default_directory, tmp_path):
    model_cache = tmp_path / default_directory.parents[1].name
    shutil.copytree(default_directory.parents[1], model_cache, copy_function=os.symlink)
    shutil.rmtree(model_cache / "refs", ignore_errors=True)
    (model_cache / "refs").mkdir()
    (model_cache / "refs/main").write_text("2" * 40)
    script = f"import localizer; print(localizer.Encoder({DEFAULT_ENCODER!r}).identity)"
    assert (
        run_python(script, HF_HUB_CACHE=str(tmp_path), HF_HUB_OFFLINE="1") == "b0bfb55886ee69d9\n"
    )


@needs_int8
def test_int8_products_do_not_overflow():
    weight, tokens = torch.ones(16, 64), torch.ones(3, 64) * torch.tensor([[5.0], [-5.0], [0.0]])
    expected = tokens @ weight.T
    torch.testing.assert_close(torch.mul(*Int8Linear(weight)(tokens)), expected)


@needs_int8
def test_the_default_encoder_does_not_import_transformers(default_encoder):
    script = f"""
import sys, localizer
localizer.Encoder({DEFAULT_ENCODER!r}).embed(["text"], 8)
print("transformers" in sys.modules)
"""
    assert run_python(script, CUDA_VISIBLE_DEVICES="") == "False\n"


def test_a_downloaded_model_is_loaded_without_calling_the_hub(
    default_directory, encoder_directory, tmp_path
):
    model_cache = tmp_path / "hub/models--owner--tiny"
    shutil.copytree(encoder_directory, model_cache / "snapshots" / ("1" * 40))
    for file, text in {
        "refs/main": "1" * 40,
        f".no_exist/{'1' * 40}/1_Pooling/config.json": "",
    }.items():
        (model_cache / file).parent.mkdir(parents=True)
        (model_cache / file).write_text(text)
    default_cache = default_directory.parents[1]
    (model_cache.parent / default_cache.name).symlink_to(default_cache)
    requests = []

    def mock_hub(environ, start_response):
        requests.append(environ["PATH_INFO"])
        return Response(status=404)(environ, start_response)

    script = f"""
import localizer
print([localizer.Encoder(name).dimension for name in ({DEFAULT_ENCODER!r}, "owner/tiny")])
"""
    with serve_app(mock_hub) as url:
        output = run_python(
            script, HF_ENDPOINT=url, HF_HOME=str(tmp_path), HF_HUB_CACHE=str(model_cache.parent)
        )
    assert (output, requests) == ("[384, 128]\n", [])


def test_a_directory_cannot_shadow_the_default_encoder(tmp_path, monkeypatch):
    save_tiny_encoder(tmp_path / DEFAULT_ENCODER)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(EncoderError, match="shadows the hub's model"):
        Encoder(DEFAULT_ENCODER).load()
    assert Encoder(f"./{DEFAULT_ENCODER}").embed(["text"], 8).shape == (1, 128)


def test_embedding_preserves_the_torch_thread_count(default_encoder):
    script = f"""
import torch, localizer
from concurrent.futures import ThreadPoolExecutor
torch.set_num_threads(3)
localizer.Encoder({DEFAULT_ENCODER!r}).embed(["word " * 200] * 9, 128)
print(torch.get_num_threads(), ThreadPoolExecutor().submit(torch.get_num_threads).result())
"""
    assert run_python(script) == "3 3\n"


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_agrees_with_the_cpu(default_encoder, tmp_path):
    script = f"""
import numpy, localizer
vectors = localizer.Encoder({DEFAULT_ENCODER!r}).embed({TEXTS!r}, 128)
numpy.save({str(tmp_path / "cpu.npy")!r}, vectors)
"""
    run_python(script, CUDA_VISIBLE_DEVICES="")
    cpu_vectors = np.load(tmp_path / "cpu.npy").astype(float)
    assert (default_encoder.embed(TEXTS, 128) * cpu_vectors).sum(axis=1).min() > 0.99
