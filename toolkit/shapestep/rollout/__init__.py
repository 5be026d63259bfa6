"""Running a decoder or a streaming model many times, feeding its outputs back.

`carry` pairs outputs with inputs, `feeders` says how each input changes from step to step, and `schedule`
gives every input its feeder. From a schedule, `forecast` predicts by formulas and `stepping` runs.
`cache_check` holds the steps against one pass over the whole sequence, and `result` is what users get.
"""
