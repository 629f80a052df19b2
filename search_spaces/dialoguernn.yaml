# Around the published settings. The keys of EAE and of the adversarial term count only where those are on.
model.backbone: dialoguernn
model.width: {choice: [64, 150, 300, 500]}
backbone.emotion_size: {choice: [50, 100, 300]}
model.dropout: {low: 0.05, high: 0.5}
model.ia_heads: {choice: [1, 2, 4, 8]}
model.gaussian: {choice: [history, scores, none]}
loss.alpha: {low: 0.01, high: 1.0, log: true}
loss.beta: {low: 0.01, high: 1.0, log: true}
loss.epsilon: {low: 0.1, high: 10.0, log: true}
loss.noise_site: {choice: [attribution, input]}
train.lr: {low: 1.0e-4, high: 3.0e-3, log: true}
train.epochs: 40
train.patience: 8
