"""Which layers of a quantized or half-precision model its outputs suffer from, why, and what to do.

1. Both models run once, each onto a straight-line `tape` whose tensors go into a `store`.
2. `matching` gives each tensor of the reference its `twin`, read through its `encoding`, and measures with
   a `meter` what each layer adds on exact inputs. Those make a `study` of one set of inputs.
3. `flow` estimates each layer's share of the output's error from those numbers alone.
4. `search` reruns only the likely culprits as a `hybrid` with some layers exact, within a budget.
5. `causes` and `exclusion` put it in words and in the quantizer's terms. `analysis` makes the `result`.
"""
