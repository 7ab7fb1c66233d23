# The large one of three Transformers that are compared after the same three epochs.
data:
  corpus: multi30k-en-fr
  source: en
  target: fr
model:
  arch: transformer-base
  encoder_layers: 6
  decoder_layers: 6
  heads: 16
  d_model: 512
  d_ff: 2048
  dropout: 0.3
  norm: pre
train:
  batch_tokens: 1024
  epochs: 3
  lr: 7e-4
  schedule: hold-decay
  warmup_steps: 300
  save_every: 525
  log_every: 25
