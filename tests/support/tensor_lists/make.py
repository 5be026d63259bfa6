"""Convert small TensorFlow programs with Flex ops, and record what TensorFlow's own interpreter gives.

It needs TensorFlow 2.18, whose pip package links the Flex delegate. The tests do not.
"""

from pathlib import Path

import numpy as np
import tensorflow as tf

RNG = np.random.default_rng(0)
INPUTS = [RNG.standard_normal(shape, np.float32) for shape in [(2, 5, 4), (3, 1, 4)]]
WEIGHTS = RNG.standard_normal((4, 3), np.float32)


def scan(x):
    """As a Keras RNN does: read each step from one list, and write each result to another."""
    steps = tf.transpose(x, [1, 0, 2])
    return tf.scan(lambda state, step: tf.tanh(state + step @ WEIGHTS), steps, tf.zeros([tf.shape(x)[0], 3]))


def grow(x):
    items = tf.TensorArray(tf.float32, 0, dynamic_size=True)
    for index in tf.range(tf.shape(x)[1]):
        items = items.write(index, x[:, index] * 2)
    return items.stack(), items.size(), items.concat(), items.gather([0, 0])


def push(x):
    ops, kind = tf.raw_ops, {"element_shape": [-1, 4], "element_dtype": tf.float32}
    items = ops.EmptyTensorList(max_num_elements=-1, **kind)
    for item in (x[:, 0], x[:, -1] + 1):
        items = ops.TensorListPushBack(input_handle=items, tensor=item)
    items, last = ops.TensorListPopBack(input_handle=items, **kind)
    items = ops.TensorListResize(input_handle=items, size=3)
    rows = ops.TensorListFromTensor(tensor=x, element_shape=[-1, 4])
    return (
        last,
        ops.TensorListStack(input_handle=items, **kind),
        ops.TensorListGetItem(input_handle=items, index=2, **kind),
        ops.TensorListStack(input_handle=ops.TensorListPushBack(input_handle=rows, tensor=x[0]), **kind),
    )


def make(program):
    function = tf.function(program, input_signature=[tf.TensorSpec([None, None, 4], name="x")])
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function.get_concrete_function()], function)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS, tf.lite.OpsSet.SELECT_TF_OPS]
    converter._experimental_lower_tensor_list_ops = False
    model, answers, path = converter.convert(), {}, Path(__file__).with_name(program.__name__)
    for case, x in enumerate(INPUTS):
        interpreter = tf.lite.Interpreter(model_content=model)
        [given] = interpreter.get_input_details()
        interpreter.resize_tensor_input(given["index"], x.shape)
        interpreter.allocate_tensors()
        interpreter.set_tensor(given["index"], x)
        interpreter.invoke()
        outputs = [interpreter.get_tensor(output["index"]) for output in interpreter.get_output_details()]
        answers |= {f"{case} {index}": array for index, array in enumerate([x, *outputs])}
    path.with_suffix(".tflite").write_bytes(model)
    np.savez_compressed(path.with_suffix(".npz"), **answers)


if __name__ == "__main__":
    for each in (scan, grow, push):
        make(each)
