"""Downloads a SmolLM2 model and writes it as a GGUF file, which llama.cpp and Ollama both load."""

import argparse
import json
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import safetensors
from huggingface_hub import snapshot_download
from numpy.typing import NDArray

FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]


def describe_network(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    setters = {
        "vocab_size": writer.add_vocab_size,
        "max_position_embeddings": writer.add_context_length,
        "num_hidden_layers": writer.add_block_count,
        "hidden_size": writer.add_embedding_length,
        "intermediate_size": writer.add_feed_forward_length,
        "num_attention_heads": writer.add_head_count,
        "num_key_value_heads": writer.add_head_count_kv,
        "rms_norm_eps": writer.add_layer_norm_rms_eps,
        "rope_theta": writer.add_rope_freq_base,
    }
    for key, setter in setters.items():
        setter(config[key])
    writer.add_rope_dimension_count(head_size(config))
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)


def describe_tokenizer(writer: gguf.GGUFWriter, folder: Path) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    by_id = {token_id: text for text, token_id in tokenizer["model"]["vocab"].items()}
    kinds = [gguf.TokenType.NORMAL] * len(by_id)
    for added in tokenizer["added_tokens"]:
        kinds[added["id"]] = gguf.TokenType.CONTROL

    writer.add_token_list([by_id[token_id] for token_id in range(len(by_id))])
    writer.add_token_types(kinds)
    # llama.cpp's names for byte-level BPE and for this family's way of splitting words.
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    # The chat template writes its own opening token.
    writer.add_add_bos_token(False)
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)


def head_size(config: dict[str, Any]) -> int:
    return int(config["hidden_size"] // config["num_attention_heads"])


def pair_rotary_rows(weights: NDArray[Any], size: int) -> NDArray[Any]:
    """In each head, Transformers rotates row i with row i + size/2; llama.cpp, adjacent rows."""
    rows = np.arange(len(weights))
    within = rows % size
    return weights[rows - within + within // 2 + within % 2 * (size // 2)]


def add_weights(writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any]) -> None:
    names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    tensors = dict(safetensors.deserialize((folder / "model.safetensors").read_bytes()))
    for source_name, stored in sorted(tensors.items()):
        packed = np.frombuffer(stored["data"], np.uint8)
        encoding = gguf.GGMLQuantizationType[stored["dtype"]]
        weights = gguf.dequantize(packed, encoding).reshape(stored["shape"])
        name = names[source_name.removesuffix(".weight")]
        if name.endswith(("attn_q", "attn_k")):
            weights = pair_rotary_rows(weights, head_size(config))
        # llama.cpp computes norms in 32 bits only.
        precision = np.float32 if name.endswith("norm") else np.float16
        writer.add_tensor(f"{name}.weight", weights.astype(precision))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="the model's id on Hugging Face")
    parser.add_argument("folder", type=Path, help="where the download is kept")
    parser.add_argument("output", type=Path, help="the GGUF file to write")
    arguments = parser.parse_args()

    snapshot_download(arguments.model, local_dir=arguments.folder, allow_patterns=FILES)
    config = json.loads((arguments.folder / "config.json").read_bytes())
    writer = gguf.GGUFWriter(arguments.output, arch="llama")
    describe_network(writer, config)
    describe_tokenizer(writer, arguments.folder)
    add_weights(writer, arguments.folder, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
