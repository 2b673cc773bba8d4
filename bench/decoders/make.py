"""Writes text models of other families, with seeded weights: python make.py DATA [NAME...]. Each is DATA/hub/NAME."""
import pathlib
import shutil
import sys
import warnings

import torch
import transformers
from onnxruntime.quantization import QuantType, quantize_dynamic

from export import export_causal, export_seq2seq

QWEN = dict(hidden_size=896, intermediate_size=4864, num_attention_heads=14, num_key_value_heads=2)

CONFIGS = {
    "gpt2": transformers.GPT2Config(),
    # The layers of Qwen2.5-0.5B. With fewer of them and a smaller vocabulary, it fits in one file.
    "qwen2": transformers.Qwen2Config(**QWEN, num_hidden_layers=8, vocab_size=49152, tie_word_embeddings=True),
    "t5-small": transformers.T5Config(decoder_start_token_id=0),
}

warnings.filterwarnings("ignore")
hub = pathlib.Path(sys.argv[1]) / "hub"
for name in sys.argv[2:] or CONFIGS:
    config, folder = CONFIGS[name], hub / name / "onnx"
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(1)
    if config.is_encoder_decoder:
        model = transformers.AutoModelForSeq2SeqLM.from_config(config).eval()
        export_seq2seq(model, folder)
    else:
        model = transformers.AutoModelForCausalLM.from_config(config).eval()
        export_causal(model, folder)
        for file in ("tokenizer.json", "tokenizer_config.json"):
            shutil.copy(hub / "smollm-135m" / file, folder.parent)
    config.to_json_file(folder.parent / "config.json", use_diff=False)
    model.generation_config.save_pretrained(folder.parent)
    for path in list(folder.glob("*.onnx")):
        if not path.stem.endswith("_quantized"):
            options = dict(weight_type=QuantType.QInt8, extra_options={"EnableSubgraph": True})
            quantize_dynamic(path, path.with_stem(f"{path.stem}_quantized"), **options)
    print(name, flush=True)
