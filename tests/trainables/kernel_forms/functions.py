import numpy as np


def is_the_sum(outputs, inputs, params):
    return np.isclose(outputs["total"][0], inputs["x"].sum(), rtol=1e-4)


def running_sums(x):
    return {"y": x.cumsum()}


def sparse_matrix(sizes, rng):
    rows, columns = np.nonzero(rng.random((sizes["n"], sizes["n"])) < 0.3)
    starts = np.searchsorted(rows, np.arange(sizes["n"] + 1))
    return {"starts": starts, "columns": columns, "values": rng.random(len(rows)), "stored": len(rows)}


def sparse_product(starts, columns, values, x, n):
    return {"y": np.bincount(np.repeat(np.arange(n), np.diff(starts)), values * x[columns], n)}


def counts(pixels):
    return {"bins": np.bincount(pixels.ravel() // 32, minlength=8)}


def weighted(x, weights):
    return {"y": np.correlate(x, weights)}


def blurred(picture, weights):
    left = np.concatenate([picture[:, :1], picture[:, :-1]], axis=1)
    return {"blurred": (weights[0] * left + weights[1] * picture) / 255}


def power_kernel(params):
    product = " * ".join(["x[i]"] * (3 - params["WRONG"]))
    return f"__kernel void power(__global float* x) {{ int i = get_global_id(0); x[i] = {product}; }}"


def cubes(x):
    return {"x": x**3}
