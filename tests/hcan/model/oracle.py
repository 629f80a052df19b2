"""The paper's equations as loops over dialogues, turns and heads. It shares only the weights with the model."""

import math

import torch


def lstm_direction(inputs, w, prefix, suffix):
    """Eq. 1"""
    w_ih, w_hh, b_ih, b_hh = (
        w[f"{prefix}.{name}_l0{suffix}"] for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    )
    h = c = torch.zeros(w_hh.shape[1], dtype=torch.float64)
    states = []
    for x in inputs:
        i, f, g, o = (w_ih @ x + b_ih + w_hh @ h + b_hh).chunk(4)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        h = o.sigmoid() * c.tanh()
        states.append(h)
    return states


def weighted_sum(scores, values):
    exponentials = [score.exp() for score in scores]
    return sum(exponential / sum(exponentials) * value for exponential, value in zip(exponentials, values, strict=True))


def continuation(features, w, config, drop):
    g = [drop(c) for c in features]
    if "backbone.project.weight" in w:
        g = [w["backbone.project.weight"] @ c + w["backbone.project.bias"] for c in g]
    for layer in range(config.lstm_layers if config.ece and config.lstm else 0):
        forward = lstm_direction(g, w, f"backbone.lstm.{layer}", "")
        step = 1 if config.causal else -1
        backward = lstm_direction(g[::step], w, f"backbone.lstm.{layer}", "_reverse")[::step]
        g = [drop(torch.cat(pair)) for pair in zip(forward, backward, strict=True)]
    if not (config.ece and config.global_attention):
        return g

    # Eq. 2
    weight, bias = w["backbone.attention.w_qkv.weight"], w["backbone.attention.w_qkv.bias"]
    q, k, v = zip(*((weight @ x + bias).view(3, config.ece_heads, -1) for x in g), strict=True)
    output = []
    for i in range(len(g)):
        turns = range(i + 1 if config.causal else len(g))
        heads = [
            weighted_sum([q[i][h] @ k[j][h] / math.sqrt(len(k[j][h])) for j in turns], [v[j][h] for j in turns])
            for h in range(config.ece_heads)
        ]
        attended = w["backbone.attention.out.weight"] @ torch.cat(heads) + w["backbone.attention.out.bias"]
        output.append(g[i] + drop(attended))
    return output


def attribution(g, speakers, w, config):
    """λ(v̂) for each turn."""
    if not config.eae:
        return [torch.zeros_like(x) for x in g]
    # Eq. 3-5
    q_a, q_e, k, v = (
        [(w[f"eae.{name}.weight"] @ x).view(config.ia_heads, -1) for x in g] for name in ("w_qa", "w_qe", "w_k", "w_v")
    )
    zero = torch.zeros(4 * config.width, dtype=torch.float64)

    def exponent(i, j):
        return -((i - j - w["eae.mu"]) ** 2) / (2 * w["eae.log_sigma"].exp() ** 2)

    def score(i, j, h):
        query = q_a[i][h] if speakers[i] == speakers[j] else q_e[i][h]
        return query @ k[j][h] / math.sqrt(len(query)) + (exponent(i, j) if config.gaussian == "scores" else 0)

    v_tilde = []  # eq. 6
    for i in range(len(g)):
        past = [j for j in range(i) if (config.intra if speakers[i] == speakers[j] else config.inter)]
        heads = [weighted_sum([score(i, j, h) for j in past], [v[j][h] for j in past]) for h in range(config.ia_heads)]
        v_tilde.append(torch.cat(heads) if past else zero)

    v_hat = v_tilde
    if config.gaussian == "history":  # eq. 7
        norm = w["eae.log_sigma"].exp() * math.sqrt(2 * math.pi)
        v_hat = [sum((exponent(i, j).exp() / norm * v_tilde[j] for j in range(i)), zero) for i in range(len(g))]
    return [w["eae.lam.weight"] @ x for x in v_hat]


def oracle(split, w, config, drop=lambda x: x):
    """Return the probabilities of eq. 9 for each turn of the split, and the loss terms by name."""
    ends = split.lengths.cumsum()
    dialogues = [slice(end - length, end) for end, length in zip(ends, split.lengths, strict=True)]
    labelled = [i for i, label in enumerate(split.labels) if label >= 0]

    def encode(features):
        g, lam = [], []
        for turns in dialogues:
            g += continuation(features[turns], w, config.model, drop)
            lam += attribution(g[turns], split.speakers[turns], w, config.model)
        return g, lam

    def classify(g, lam):
        """Eq. 8-9"""
        return [
            (w["w_o.weight"] @ (w["w_d.weight"] @ (a + x)) + w["w_o.bias"]).softmax(0)
            for x, a in zip(g, lam, strict=True)
        ]

    def cross_entropy(y):
        """Eq. 10"""
        return -sum(y[i][split.labels[i]].log() for i in labelled) / len(labelled)

    features = [torch.tensor(row, requires_grad=True) for row in split.features]
    g, lam = encode(features)
    probes = [torch.zeros_like(x, requires_grad=True) for x in lam]  # their gradient is that at λ(v̂)
    y = classify(g, [a + probe for a, probe in zip(lam, probes, strict=True)])
    cross = cross_entropy(y)

    kl = adversarial = torch.zeros((), dtype=torch.float64)
    for i in labelled if config.model.eae else []:  # eq. 11-12
        d_tmp, d_src = (w["w_d.weight"] @ lam[i]).softmax(0), (w["w_d.weight"] @ (lam[i] + g[i])).softmax(0)
        kl = kl + (d_tmp * (d_tmp / d_src).log()).sum() / len(labelled)

    alpha, beta = config.loss.alpha, config.loss.beta
    if not config.loss.adversarial:
        alpha, beta = alpha / (1 + 2 * beta), 0
    if beta:  # eq. 13-14
        at_input = config.loss.noise_site == "input"
        gradients = torch.autograd.grad(
            cross, features if at_input else probes, retain_graph=True, materialize_grads=True
        )
        noise = [config.loss.epsilon * grad / grad.norm() if grad.any() else grad for grad in gradients]
        moved = [x + n for x, n in zip(features if at_input else lam, noise, strict=True)]
        adversarial = cross + cross_entropy(classify(*encode(moved)) if at_input else classify(g, moved))

    total = cross + alpha * kl + beta * adversarial  # eq. 15
    return torch.stack(y), {"total": total, "cross": cross, "kl": kl, "adversarial": adversarial}
