"""Other people's runtimes and optimizers, each in a child process."""
