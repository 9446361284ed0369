"""`keras_fit.py STEPS_PER_EXECUTION`: 3 epochs of 10 slow steps and 300 samples, on the back end of KERAS_BACKEND."""

import sys
import time

import keras
import numpy as np

x, y = np.random.default_rng(0).normal(size=(2, 300, 64)).astype("float32")


class Slow(keras.utils.PyDataset):
    def __len__(self):
        return 10

    def __getitem__(self, index):
        time.sleep(0.05)
        return x[32 * index : 32 * index + 32], y[32 * index : 32 * index + 32]


model = keras.Sequential([keras.Input((64,)), keras.layers.Dense(512, activation="gelu"), keras.layers.Dense(64)])
model.compile("adam", "mse", steps_per_execution=int(sys.argv[1]))
saver = keras.callbacks.ModelCheckpoint("model.weights.h5", save_weights_only=True)
model.fit(Slow(), epochs=3, validation_data=(x[:64], y[:64]), callbacks=[saver], verbose=0)
assert int(model.optimizer.iterations) == 30
