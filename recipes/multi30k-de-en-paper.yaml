# The paper's recipe, only made smaller: post-norm, Adam, its schedule and its averaging.
data:
  corpus: multi30k-de-en
  source: de
  target: en
model:
  arch: transformer-base
  encoder_layers: 3
  decoder_layers: 3
  d_model: 128
  d_ff: 512
  heads: 4
train:
  batch_tokens: 2048
  max_steps: 3400
  warmup_steps: 1000
  save_every: 200
  valid_every: 600
  average_last: 5
search:
  max_extra_tokens: 50  # the paper's limit on the output's length
