"""llama.cpp's server on loopback, with SmolLM2-135M-Instruct converted to its format."""

import json
import shutil
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import gguf
import requests
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

from tests.support.postgres import find_free_port
from tests.support.service import wait_until

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def convert_model(file):
    def read_json(name):
        return json.loads(Path(hf_hub_download(MODEL, name)).read_bytes())

    config, tokenizer = read_json("config.json"), read_json("tokenizer.json")
    writer = gguf.GGUFWriter(file, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    vocabulary, special = tokenizer["model"]["vocab"], {t["id"] for t in tokenizer["added_tokens"]}
    types = gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    writer.add_token_types(
        [types.CONTROL if i in special else types.NORMAL for i in range(len(vocabulary))]
    )
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_chat_template(read_json("tokenizer_config.json")["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for name, tensor in load_file(hf_hub_download(MODEL, "model.safetensors")).items():
        if name.endswith(("q_proj.weight", "k_proj.weight")):  # llama.cpp interleaves RoPE's pairs.
            tensor = tensor.unflatten(0, (-1, 2, head_size // 2)).transpose(1, 2).flatten(0, 2)
        values = tensor.half() if tensor.ndim == 2 else tensor.float()
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), values.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextmanager
def serve_llama(directory, context_size):
    """Yield the server's address."""
    program = shutil.which("llama-server") or Path(__file__).parents[2] / ".llama/bin/llama-server"
    assert Path(program).exists(), "llama-server was not found. Install llama.cpp."
    convert_model(model_file := directory / "model.gguf")
    url, log_file = f"http://127.0.0.1:{(port := find_free_port())}", directory / "llama.log"
    command = [program, "--model", model_file, "--host", "127.0.0.1", "--port", port, "--offline"]
    command += ["--ctx-size", context_size, "--parallel", 1, "--threads", 1, "--no-warmup"]

    def is_ready():
        assert process.poll() is None, log_file.read_text()
        with suppress(requests.ConnectionError):
            return requests.get(f"{url}/health", timeout=60).ok

    with log_file.open("w") as log:
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log)
    try:
        wait_until(is_ready, log_file.read_text)
        yield url
    finally:
        process.kill()
        process.wait()
        model_file.unlink()
