"""Results from other libraries, to check ours against."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter


def litert(content, images):
    interpreter = Interpreter(model_content=content)
    interpreter.allocate_tensors()
    rows = []
    for image in images:
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], image[np.newaxis])
        interpreter.invoke()
        rows.append(interpreter.get_tensor(interpreter.get_output_details()[0]["index"])[0])
    return np.array(rows)
