# The medium one of three Transformers that are compared after the same four epochs.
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
  batch_tokens: 2048
  epochs: 4
  optimizer: muon
  muon_lr: 0.01
  lr: 8e-3
  weight_decay: 0.02
  schedule: hold-decay
  warmup_steps: 100
  save_every: 250
  log_every: 25
