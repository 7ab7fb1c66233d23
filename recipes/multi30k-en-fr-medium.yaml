# The medium one of three Transformers that are compared after the same three epochs.
data:
  corpus: multi30k-en-fr
  source: en
  target: fr
model:
  arch: transformer-base
  encoder_layers: 4
  decoder_layers: 4
  heads: 8
  d_model: 256
  d_ff: 1024
  dropout: 0.2
  norm: pre
train:
  batch_tokens: 1024
  epochs: 3
  lr: 1.5e-3
  schedule: hold-decay
  warmup_steps: 300
  save_every: 525
  log_every: 25
