def halvings(target, steps):
    low, high = 0, 16
    for _ in range(steps):
        middle = (low + high) / 2
        low, high = (middle, high) if middle < target else (low, middle)
        yield middle
