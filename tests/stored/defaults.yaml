format: 1
encoder:
  model: FacebookAI/roberta-base
  epochs: 2
  lr: 5e-05
  batch_size: 32
  frozen_share: 0.34
  max_tokens: 128
  seed: 0
model:
  backbone: ece
  width: 1024
  lstm_layers: 1
  ece_heads: 8
  ia_heads: 4
  dropout: 0.2
  gaussian: history
  ece: true
  lstm: true
  global_attention: true
  eae: true
  intra: true
  inter: true
loss:
  alpha: 0.2
  beta: 0.05
  epsilon: 1.0
  noise_site: attribution
  adversarial: true
train:
  lr: 0.0001
  batch_size: 32
  epochs: 60
  patience: 10
  weight_decay: 0.0
  metric: weighted
