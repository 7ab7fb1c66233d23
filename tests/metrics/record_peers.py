"""Make tiny models with random weights, and record what unbabel-comet gives with them.

Run it in an environment that has that package: PYTHONPATH=benchmarks python tests/metrics/record_peers.py
"""

import json
import os
import string
from pathlib import Path

import torch
from metrics_peer import comet_scores, save_comet
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import XLMRobertaConfig, XLMRobertaModel, XLMRobertaTokenizerFast

ROWS = [
    {"src": "Der Hund schlaeft.", "mt": "The dog sleeps.", "ref": "The dog is asleep."},
    {"src": "Der Hund schlaeft.", "mt": "A cat", "ref": "The dog is asleep."},
    {"src": "Es regnet", "mt": "It rains", "ref": "It rains"},
    {"src": "Wort " * 150 + "Ende", "mt": "word " * 70 + "end", "ref": "one more word " * 40 + "end"},
]
CHECKPOINTS = {
    "comet": ("RegressionMetric", {"layer_transformation": "sparsemax", "layer_norm": False}),
    "comet-qe": ("ReferencelessRegression", {"final_activation": "Sigmoid"}),
    "kiwi": ("UnifiedMetric", {"input_segments": ["mt", "src"], "layer_norm": False}),
    "unite": ("UnifiedMetric", {"layer_transformation": "softmax"}),
}


def save_encoder():
    pieces = ["<s>", "<pad>", "</s>", "<unk>", "▁", ".", *string.ascii_letters, "<mask>"]
    tokenizer = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], unk_id=3))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    XLMRobertaTokenizerFast(tokenizer_object=tokenizer, model_max_length=512).save_pretrained("encoder")
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "num_hidden_layers": 4, "num_attention_heads": 2, "intermediate_size": 8}
    config = XLMRobertaConfig(len(pieces), max_position_embeddings=514, initializer_range=0.5, **sizes)
    XLMRobertaModel(config).save_pretrained("encoder")


if __name__ == "__main__":
    folder = Path(__file__).with_name("recorded")
    folder.mkdir(exist_ok=True)
    os.chdir(folder)
    save_encoder()
    scores = {}
    for name, (kind, settings) in CHECKPOINTS.items():
        save_comet(name, kind, pretrained_model="encoder", hidden_sizes=[8, 4], **settings)
        scores[name] = comet_scores(name, ROWS)
    Path("scores.json").write_text(json.dumps({"rows": ROWS, "scores": scores}, indent=1) + "\n")
