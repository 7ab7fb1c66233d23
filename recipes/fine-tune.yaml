# Adapt a model to your own text. Copy it (nmtkit info fine-tune > mine.yaml), or name the three paths:
# nmtkit train fine-tune train.init_from=MODEL data.train=PATH data.valid=PATH
data:
  train: domain/train
  valid: domain/valid
train:
  init_from: model
  # freeze: [embeddings, encoder]
  batch_tokens: 1024
  epochs: 5
  lr: 1e-3  # for a model of a few million parameters. For a transformer-base, try 1e-4 or less
  schedule: hold-decay
  warmup_steps: 10
  save_every: 50
  log_every: 25
