# hcan.train repeats the first final run with this config and --seed 0 --threads 1 --device cpu
format: 1
encoder:
  model: FacebookAI/roberta-base
  epochs: 2
  lr: 5e-05
  batch_size: 32
  frozen_share: 0.34
  max_tokens: 128
  context: 256
  seed: 0
model:
  backbone: ece
  width: 64
  lstm_layers: 1
  ece_heads: 8
  ia_heads: 2
  dropout: 0.4335217714353759
  gaussian: history
  causal: false
  ece: true
  lstm: true
  global_attention: true
  eae: true
  intra: true
  inter: true
loss:
  alpha: 0.32451100445110787
  beta: 0.027752356531107636
  epsilon: 0.1337840985668487
  noise_site: attribution
  adversarial: true
train:
  lr: 0.0025448425269848068
  batch_size: 32
  epochs: 15
  patience: 6
  weight_decay: 0.0
  metric: weighted
