"""unbabel-comet's and bert-score's side of neural_metrics.py. It runs in an environment that has them."""

import json
import sys
import time
from pathlib import Path

import pytorch_lightning
import torch
import yaml


def save_comet(folder, kind, **settings):
    """A checkpoint with an untrained head and an uneven mix of layers."""
    import comet.models

    torch.manual_seed(0)
    model = getattr(comet.models, kind)(**settings)
    with torch.no_grad():
        for parameter in model.layerwise_attention.parameters():
            parameter += 0.3 * torch.randn(1)
    trainer = pytorch_lightning.Trainer(logger=False, enable_checkpointing=False, accelerator="cpu")
    trainer.strategy.connect(model)
    trainer.save_checkpoint(Path(folder, "checkpoints", "model.ckpt"))
    Path(folder, "hparams.yaml").write_text(yaml.safe_dump(dict(model.hparams)))


def comet_scores(folder, rows):
    from comet import load_from_checkpoint

    model = load_from_checkpoint(Path(folder, "checkpoints", "model.ckpt"))
    return model.predict(rows, batch_size=16, gpus=0, progress_bar=False, num_workers=0).scores


def bert_scores(model, rows, layer):
    import bert_score

    sides = ([row[side] for row in rows] for side in ("mt", "ref"))
    return bert_score.score(*sides, model_type=model, num_layers=layer)[2].tolist()


def main(task, model, rows_path=None):
    base = {
        "pretrained_model": "FacebookAI/xlm-roberta-base",
        "layer_transformation": "sparsemax",
        "layer_norm": False,
    }
    if task == "build":
        save_comet(Path(model, "comet"), "RegressionMetric", **base)
        save_comet(Path(model, "kiwi"), "UnifiedMetric", input_segments=["mt", "src"], **base)
        return
    rows = json.loads(Path(rows_path).read_text())
    start = time.perf_counter()
    scores = comet_scores(model, rows) if task == "comet" else bert_scores(model, rows, layer=9)
    print(json.dumps({"scores": scores, "seconds": time.perf_counter() - start}))


if __name__ == "__main__":
    main(*sys.argv[1:])
