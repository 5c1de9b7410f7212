import math
import os
import signal

import tunewright


def train(config):
    trial = tunewright.current_trial()
    saved = trial.dir / "epoch"
    for epoch in range(int(saved.read_text()) if saved.exists() else 0, 4):
        if epoch == 2 and trial.number == int(os.environ.get("KILL_DRIVER_IN", -1)):
            os.kill(os.getppid(), signal.SIGKILL)
            os._exit(0)
        saved.write_text(str(epoch + 1))
        trial.report({"loss": sum(config["ngrams"]) * (config["weights"][1] or math.nan) + 1 / (epoch + 1)})
