"""The trainable of function.yaml. It gets settings and parameters in one dict, and returns metrics."""


def rosenbrock(config: dict[str, float]) -> dict[str, float]:
    x, y = config["x"], config["y"]
    return {"height": (1 - x) ** 2 + config["steepness"] * (y - x * x) ** 2}
