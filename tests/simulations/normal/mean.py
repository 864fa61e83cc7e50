"""The mean of a normal sample: a generator, and methods that behave well or badly."""

import os
import subprocess
import sys
import time

import numpy as np
import pandas as pd


def draw(random_state, n, mu=0.5):
    return np.random.default_rng(random_state).normal(mu, 1, n), {"mean": mu}


def wald(data, random_state):
    mean, se = data.mean(), data.std(ddof=1) / np.sqrt(len(data))
    row = {"estimand": "mean", "estimate": mean, "se": se, "low": mean - 1.96 * se, "high": mean + 1.96 * se}
    return pd.DataFrame([row])


def median(data, random_state):
    print("A method may print.")
    if data[0] > 2:
        raise ValueError("too large")
    return {"estimate": np.median(data), "se": 1.25 * data.std(ddof=1) / np.sqrt(len(data))}


def crash(data, random_state):
    os._exit(1)


def endless(data, random_state):
    time.sleep(600)


def delegates(data, random_state):
    subprocess.run(
        [sys.executable, "-S", "-c", "import time\nwhile time.process_time() < 0.1: pass"], check=True
    )
    return wald(data, random_state)
