# Adapt a published model, or one of your own, to your text. What is not set here is chosen for the data and the time:
# nmtkit train adapt train.init_from=google-t5/t5-small data.train=PATH data.source=en data.target=de train.minutes=20
train:
  auto: true
  keep_better: true
  relative_lr: true
  label_smoothing: 0
  schedule: hold-decay
  clip_norm: 1
  valid_beam: 1
  keep_checkpoints: 1
  # lora_rank: 32   # takes less memory
  # rehearse: null   # these two gain the most in the domain, and let the model forget the rest
  # guard: 0
