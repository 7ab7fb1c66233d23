data:
  path: data
model:
  arch: gru
  d_model: 8
  d_hidden: 12
  dropout: 0
train:
  batch_tokens: 200
  max_steps: 4
  warmup_steps: 2
  lr: 0.03
  log_every: 1
  seed: 1
search:
  max_extra_tokens: 3
