"""An ordinary Ray Tune script. Only `search_alg`, and its import, are Tunewright's."""

from ray import tune
from ray.tune.schedulers import ASHAScheduler
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

from tunewright.tune import Searcher

EPOCHS = 16


def train(config):
    images, labels = load_digits(return_X_y=True)
    images, held_out, labels, answers = train_test_split(images / 16, labels, random_state=0)
    model = MLPClassifier(**config, random_state=0)
    for _ in range(EPOCHS):
        model.partial_fit(images, labels, classes=range(10))
        tune.report({"accuracy": model.score(held_out, answers)})


if __name__ == "__main__":
    results = tune.Tuner(
        train,
        param_space={
            "learning_rate_init": tune.loguniform(1e-4, 1e-1),
            "hidden_layer_sizes": [tune.lograndint(8, 128)],
            "activation": tune.choice(["relu", "tanh"]),
        },
        tune_config=tune.TuneConfig(
            search_alg=Searcher(),  # the changed line
            metric="accuracy",
            mode="max",
            scheduler=ASHAScheduler(max_t=EPOCHS, grace_period=2),
            num_samples=20,
        ),
    ).fit()
    print(results.get_best_result().config)
