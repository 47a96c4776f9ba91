"""An objective of your own: a network with one hidden layer, trained on scikit-learn's digits."""

import numpy as np
from scipy.special import log_softmax, softmax
from sklearn.datasets import load_digits

PIXELS, HIDDEN, CLASSES = 64, 16, 10
DECAY = 1e-3


class OnRows:
    """One agent's mean cross-entropy on the images that --data gives it, with weight decay."""

    def __init__(self, agent, agents, images, digits):
        self.images, self.digits = images / 16 - 0.3, digits.astype(int)
        self.x0 = 0.2 * np.random.default_rng(0).standard_normal(HIDDEN * (PIXELS + CLASSES))

    def forward(self, x):
        first, second = x[: PIXELS * HIDDEN].reshape(PIXELS, HIDDEN), x[PIXELS * HIDDEN :].reshape(HIDDEN, CLASSES)
        hidden = np.tanh(self.images @ first)
        return hidden, second, hidden @ second

    def value(self, x):
        _, _, scores = self.forward(x)
        return -log_softmax(scores, axis=1)[np.arange(len(scores)), self.digits].mean() + DECAY * (x @ x) / 2

    def gradient(self, x):
        hidden, second, scores = self.forward(x)
        at_scores = (softmax(scores, axis=1) - np.eye(CLASSES)[self.digits]) / len(scores)
        at_hidden = (at_scores @ second.T) * (1 - hidden**2)
        return np.concatenate([(self.images.T @ at_hidden).ravel(), (hidden.T @ at_scores).ravel()]) + DECAY * x

    def accuracy(self, x):
        return np.mean(self.forward(x)[2].argmax(axis=1) == self.digits)

    def metrics(self, x):
        return {"accuracy": self.accuracy(x)}


class Network(OnRows):
    """The same without --data: it loads its own share of the images."""

    def __init__(self, agent, agents):
        images, digits = load_digits(return_X_y=True)
        super().__init__(agent, agents, images[agent::agents], digits[agent::agents])
