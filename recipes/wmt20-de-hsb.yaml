# German to Upper Sorbian, from WMT20's 60,000 pairs alone.
data:
  corpus: wmt20-de-hsb
  source: de
  target: hsb
model:
  arch: transformer-tiny
  encoder_layers: 4
  decoder_layers: 2
  d_model: 160
  heads: 5
  d_ff: 640
  norm: pre
  positions: rotary
  dropout: 0.1
train:
  batch_tokens: 3584
  mix_lengths: true
  max_steps: 7200
  sampled_gradient: true
  optimizer: muon
  muon_lr: 0.018
  muon_momentum: 0.9
  lr: 6.4e-3
  weight_decay: 0.05
  schedule: hold-decay
  warmup_steps: 100
  save_every: 600
  valid_every: 3600
  valid_beam: 1
search:
  beam: 5
  length_penalty: 2
  beam_margin: 4
