# English to German image captions, tokenized as papers score them. It is our best Multi30k recipe.
data:
  corpus: multi30k-en-de-tok
  source: en
  target: de
model:
  arch: transformer-tiny
  encoder_layers: 4
  decoder_layers: 3
  d_model: 160
  heads: 5
  d_ff: 384
  norm: pre
  positions: rotary
  dropout: 0.2
train:
  batch_tokens: 3072
  mix_lengths: true
  max_steps: 7400
  both_directions: 10
  consistency: 1
  subword_dropout: 0.05
  sampled_gradient: true
  optimizer: muon
  muon_lr: 0.016
  muon_momentum: 0.9
  lr: 8e-3
  weight_decay: 0.06
  schedule: hold-decay
  warmup_steps: 150
  save_every: 370
  valid_every: 1850
  bleu_tokenize: none
  tune_length_penalty: true
search:
  beam: 5
  length_penalty: 2
  beam_margin: 4
