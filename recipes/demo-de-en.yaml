# A minute's training on generated German and English. It needs no download.
data:
  corpus: demo-de-en
  source: de
  target: en
model:
  arch: transformer-tiny
  encoder_layers: 2
  decoder_layers: 2
  d_model: 96
  norm: pre
  dropout: 0
train:
  batch_tokens: 1024
  max_steps: 400
  optimizer: muon
  lr: 8e-3
  schedule: hold-decay
  warmup_steps: 40
  save_every: 50
  valid_every: 100
  log_every: 50
