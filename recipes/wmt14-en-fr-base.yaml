# The paper's base model, English to French. See docs/tasks/paper.md.
data:
  corpus: wmt14-en-fr
  source: en
  target: fr
model:
  arch: transformer-base
  dropout: 0.1
train:
  batch_tokens: 25000
  max_steps: 100000
  optimizer: adam
  schedule: inverse-sqrt
  warmup_steps: 4000
  label_smoothing: 0.1
  save_every: 1500  # ten minutes on the paper's machine
  valid_every: 1500
  average_last: 5
  compile: auto
search:
  beam: 4
  length_penalty: 0.6
  max_extra_tokens: 50  # the paper's limit on the output's length
