# The small run on newstest2014 in docs/reference/results.md, which also says how its data is prepared.
data:
  path: data/small-news
  source: en
  target: de
  weights: [2, 2, 2, 1]  # Europarl, News Commentary, news, Tatoeba
model:
  arch: transformer-tiny
  encoder_layers: 3
  decoder_layers: 2
  d_ff: 512
  norm: pre
  dropout: 0.05
train:
  batch_tokens: 3072
  max_steps: 3800
  optimizer: muon
  muon_lr: 0.008
  lr: 6e-3
  weight_decay: 0.02
  schedule: hold-decay
  warmup_steps: 150
  save_every: 500
  valid_every: 2000
