# About 21 steps an epoch, on features from a fine-tuned encoder.
model.width: {choice: [64, 128, 256]}
model.lstm_layers: {choice: [1, 2, 3]}
model.ece_heads: {choice: [2, 4, 8]}
model.ia_heads: {choice: [1, 2, 4, 8]}
model.dropout: {low: 0.1, high: 0.5}
model.gaussian: {choice: [history, scores, none]}
loss.alpha: {low: 0.01, high: 1.0, log: true}
loss.beta: {low: 0.01, high: 1.0, log: true}
loss.epsilon: {low: 0.1, high: 10.0, log: true}
loss.noise_site: {choice: [attribution, input]}
train.lr: {low: 1.0e-4, high: 5.0e-3, log: true}
train.epochs: 18
train.patience: 6
