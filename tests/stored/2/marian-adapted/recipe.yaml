data:
  train: text/train
  valid: text/valid
  source: de
  target: en
model: {}
train:
  batch_tokens: 200
  max_steps: 4
  warmup_steps: 2
  lr: 0.003
  log_every: 1
  seed: 1
  auto: true
  init_from: model
search:
  max_extra_tokens: 3
