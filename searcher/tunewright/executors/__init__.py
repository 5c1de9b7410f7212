"""Where trials run: in killable child processes, held by Ray actors or by local threads."""
