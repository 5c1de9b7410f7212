"""What runs on a worker: its host, and the killable processes that hold the trials."""
