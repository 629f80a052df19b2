# hcan.train repeats the first final run with this config and --seed 0 --threads 1 --device cpu
format: 1
encoder:
  model: FacebookAI/roberta-base
  epochs: 4
  lr: 5e-05
  batch_size: 32
  frozen_share: 0.34
  max_tokens: 128
  context: 256
  seed: 0
model:
  backbone: ece
  width: 64
  lstm_layers: 2
  ece_heads: 8
  ia_heads: 1
  dropout: 0.23945652592012254
  gaussian: none
  causal: false
  ece: true
  lstm: true
  global_attention: true
  eae: true
  intra: true
  inter: true
loss:
  alpha: 0.278785876376445
  beta: 0.7159089783152388
  epsilon: 0.25373350873599576
  noise_site: attribution
  adversarial: true
train:
  lr: 0.0005175118668907125
  batch_size: 8
  epochs: 60
  patience: 20
  weight_decay: 0.0
  metric: weighted
