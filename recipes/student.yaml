# How `nmtkit distill` trains its student. That command sets the starting model, the text and the time.
data:
  add_characters: false
train:
  auto: true
  freeze: null
  rehearse: null  # a student has nothing to forget
  guard: 0
  relative_lr: true
  lr: 6e-3
  label_smoothing: 0
  mix_lengths: true
  sampled_gradient: true
  schedule: hold-decay
  clip_norm: 1
  valid_beam: 1
  average_last: 1  # the last checkpoint. BLEU on a few hundred lines would choose by chance
  keep_checkpoints: 1
search:
  beam: 1  # a student has learned its teacher's one output, so a beam gains it little
