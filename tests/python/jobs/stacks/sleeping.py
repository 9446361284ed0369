"""An operation whose passes take known times, on a busy machine too."""

import time

import torch


class Sleep(torch.autograd.Function):
    """Backward takes twice the `seconds` of forward."""

    @staticmethod
    def forward(context, x, seconds):
        context.seconds = seconds
        time.sleep(seconds)
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        time.sleep(2 * context.seconds)
        return gradient, None
