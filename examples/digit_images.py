"""Models for --model: convolutional networks for images of digits."""

from torch import nn


class Scale(nn.Module):
    """lugt-mpi hands over the pixels as they were stored."""

    def __init__(self, mean, deviation):
        super().__init__()
        self.mean, self.deviation = mean, deviation

    def forward(self, pixels):
        return (pixels - self.mean) / self.deviation


def tiny():
    """For scikit-learn's digits, whose rows have 8 × 8 pixels from 0 to 16. It has 2,730 parameters."""
    return nn.Sequential(
        Scale(5, 6),
        nn.Unflatten(1, (1, 8, 8)),
        nn.Conv2d(1, 16, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(256, 10),
    )


def small():
    """For MNIST, whose images have 28 × 28 pixels from 0 to 255. It has 28,938 parameters."""
    return nn.Sequential(
        Scale(33, 79),
        nn.Conv2d(1, 16, 5, stride=2, padding=2),
        nn.ReLU(),
        nn.Conv2d(16, 32, 5, stride=2, padding=2),
        nn.ReLU(),
        nn.Flatten(),
        nn.Dropout(0.25),
        nn.Linear(1568, 10),
    )


def large():
    """For MNIST too. It has 1,199,882 parameters."""
    return nn.Sequential(
        Scale(33, 79),
        nn.Conv2d(1, 32, 3),
        nn.ReLU(),
        nn.Conv2d(32, 64, 3),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(9216, 128),
        nn.ReLU(),
        nn.Linear(128, 10),
    )
