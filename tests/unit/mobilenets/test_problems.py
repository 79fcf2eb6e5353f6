"""The problems that `tune mobilenets` poses."""

from ckflow.hooks import describe
from ckflow.nn.mobilenets.generated import generate_graph
from ckflow.nn.network.problems import LayerProblems
from ckflow.opencl import Device

SIZES = {"compute_units": 2, "cache_bytes": 1 << 20, "float_vector_width": 8}
CPU = Device(**{**dict.fromkeys(Device.__struct_fields__, 0), "type": "cpu", **SIZES})


def test_fused_layers_are_one_problem_whose_winner_reaches_the_convolution():
    graph = generate_graph(1, 0.25, 32)
    layers = LayerProblems(CPU, graph, 1, "direct", "mixed")
    problems = layers.of(graph.layers)
    assert [problem["kind"] for problem in problems] == ["conv"] * 15
    assert [problem["depthwise_stride"] for problem in problems[:3]] == [0, 1, 2]
    assert (problems[2]["input"], problems[2]["channels"], problems[2]["precision"]) == ("16x16x16", 32, "mixed")
    assert layers.knobs({describe(problems[2]): {"m0": 13}}, graph.layers[4], 1).m0 == 13

    apart = LayerProblems(CPU, graph, 1, "gemm", "fp32").of(graph.layers)
    assert len(apart) == 28 and not any(problem["depthwise_stride"] for problem in apart)
