from onnx_node_cases import node_cases, verdicts


def test_onnxs_own_node_tests_with_their_shapes_erased():
    cases = node_cases()
    with_constants, with_inputs = verdicts(cases, with_parameters=True), verdicts(cases[::5], with_parameters=False)
    assert with_constants["silently wrong"] == with_inputs["silently wrong"] == []
    assert len(with_constants["right"]) > 0.93 * len(cases)
