"""A loop of plain JAX, in which every third batch has a new shape."""

import jax
import jax.numpy as jnp
import numpy as np

import stepwatch


def loss_of(weights, x):
    return jnp.square(jnp.tanh(x @ weights) @ weights.T - x).mean()


@jax.jit
def update(weights, x):
    loss, gradient = jax.value_and_grad(loss_of)(weights, x)
    return weights - 0.01 * gradient, loss


weights = jax.random.normal(jax.random.key(0), (512, 512))
for step in range(40):
    rows = 512 + step // 3
    weights, loss = update(weights, np.ones((rows, 512), "float32"))
    print(float(loss))
    stepwatch.step(samples=rows)
