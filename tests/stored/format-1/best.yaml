# hcan.train repeats the first final run with this config and --seed 0 --threads 1 --device cpu
format: 1
model:
  backbone: ece
  width: 8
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
  lr: 0.001
  batch_size: 32
  epochs: 2
  patience: 10
  weight_decay: 0.0
  metric: weighted
