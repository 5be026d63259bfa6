"""The time of a rollout over that of plain runs on the same inputs, in turn in one process, on one thread.

python tests/benchmarks/rollout_step.py [MODEL...]
"""

import statistics
import sys
import time

from threadpoolctl import threadpool_limits

import shapestep
from shapestep.rollout.stepping import Position

STEPS, ROUNDS = 20, 5


def seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def ratio(model):
    """The rollout's time includes pairing the inputs and making those of step 0."""
    position, feeds = Position.first(model.rollout(1).schedule), []
    for _ in range(STEPS):
        feeds.append(position.feeds)
        position = position.after(position.run())

    def plain_runs():
        for each in feeds:
            model.run(each)

    return statistics.median(
        seconds(lambda: model.rollout(STEPS)) / seconds(plain_runs) for _ in range(ROUNDS)
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        for source in sys.argv[1:] or ["example:llama_kv"]:
            print(f"{source}: a step costs {ratio(shapestep.load(source)):.2f} plain runs")
