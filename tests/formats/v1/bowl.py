def height(config):
    print("x is", config["x"])
    if config["x"] % 5 == 0:
        raise ValueError("a multiple of five")
    for epoch in (1, 2):
        yield {"height": (config["x"] - config["centre"]) ** 2 + config["y"] / epoch}
