# German to English image captions, in under two minutes on two CPU cores.
data:
  corpus: multi30k-de-en
  source: de
  target: en
model:
  arch: transformer-tiny
  encoder_layers: 3
  decoder_layers: 1
  d_ff: 384
  norm: pre
  positions: rotary
  dropout: 0
train:
  batch_tokens: 1536
  mix_lengths: true
  max_steps: 900
  sampled_gradient: true
  optimizer: muon
  muon_lr: 0.025
  muon_momentum: 0.9
  lr: 0.012
  weight_decay: 0.02
  schedule: hold-decay
  warmup_steps: 60
  save_every: 900
  log_every: 50
search:
  length_penalty: 1.4
  beam_margin: 2.5
