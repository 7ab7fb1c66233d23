# The small one of three Transformers that are compared after the same three epochs.
data:
  corpus: multi30k-en-fr
  source: en
  target: fr
model:
  arch: transformer-base
  encoder_layers: 3
  decoder_layers: 3
  heads: 4
  d_model: 128
  d_ff: 512
  dropout: 0.1
  norm: pre
train:
  batch_tokens: 1024
  epochs: 3
  lr: 3e-3
  schedule: hold-decay
  warmup_steps: 300
  save_every: 525
  log_every: 25
