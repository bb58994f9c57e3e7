"""A trained BiLSTM's recurrence, compiled. On a short text, torch's takes longer to set up than to run."""

import numpy as np

from slotstream.taggers.compiled import Floats, Ints, compiled, exp_of_negative, inlined

HIDDEN = 128


@inlined
def _sigmoid(x: np.float32) -> np.float32:
    odds = exp_of_negative(-abs(x))
    return (np.float32(1) if x > 0 else odds) / (np.float32(1) + odds)


@inlined
def _tanh(x: np.float32) -> np.float32:
    return np.float32(2) * _sigmoid(x + x) - np.float32(1)


@compiled
def read_both_ways(inputs: Floats, recurrent: Floats, bounds: Ints) -> Floats:
    """(rows, 2, HIDDEN), from the inputs' part of the gates (rows, 2, gates) and (2, HIDDEN, gates)."""
    states = np.zeros((len(inputs), 2, HIDDEN), np.float32)
    gates, cell = np.empty(4 * HIDDEN, np.float32), np.empty(HIDDEN, np.float32)
    for way in range(2):
        weights = recurrent[way]
        for n in range(len(bounds) - 1):
            cell[:] = 0
            for step in range(bounds[n + 1] - bounds[n]):
                row = bounds[n + 1] - 1 - step if way else bounds[n] + step
                before = row + 1 if way else row - 1
                for j in range(4 * HIDDEN):
                    gates[j] = inputs[row, way, j]
                for k in range(0, HIDDEN if step else 0, 4):
                    a, b = states[before, way, k], states[before, way, k + 1]
                    c, d = states[before, way, k + 2], states[before, way, k + 3]
                    for j in range(4 * HIDDEN):
                        gates[j] += (
                            a * weights[k, j]
                            + b * weights[k + 1, j]
                            + c * weights[k + 2, j]
                            + d * weights[k + 3, j]
                        )
                for j in range(HIDDEN):  # In torch's order: input, forget, candidate, output.
                    cell[j] = _sigmoid(gates[HIDDEN + j]) * cell[j] + _sigmoid(gates[j]) * _tanh(
                        gates[2 * HIDDEN + j]
                    )
                    states[row, way, j] = _sigmoid(gates[3 * HIDDEN + j]) * _tanh(cell[j])
    return states
