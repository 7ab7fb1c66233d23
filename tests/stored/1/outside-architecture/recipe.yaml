data:
  path: data
model:
  arch: bag
  size: 8
train:
  batch_tokens: 200
  max_steps: 4
  warmup_steps: 2
  lr: 0.03
  log_every: 1
  seed: 1
search:
  max_extra_tokens: 3
