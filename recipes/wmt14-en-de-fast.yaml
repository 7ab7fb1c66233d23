# The size of the paper's base model, with the choices that won on Multi30k. See docs/tasks/paper.md.
# It has not been trained to the end, so its score is unknown, and its rates and length are untuned.
data:
  corpus: wmt14-en-de
  source: en
  target: de
model:
  arch: transformer-base
  encoder_layers: 8
  decoder_layers: 4
  norm: pre
  positions: rotary
  dropout: 0.1
train:
  batch_tokens: 50000
  max_steps: 25000
  optimizer: muon
  muon_lr: 0.005
  lr: 2e-3
  weight_decay: 0.02
  schedule: hold-decay
  warmup_steps: 500
  clip_norm: 1
  save_every: 500
  valid_every: 2500
  average_last: 3
  compile: auto
search:
  beam: 4
  length_penalty: 1
