"""Builds an engine. It is run as a script, in its own process: the builder's memory is then given back, and being
killed for using too much can be explained. Usage: python3 build.py ENGINE < job.json
"""

import json
import sys
from typing import Any, Dict


def build(trt: Any, job: Dict[str, Any]) -> bytes:
    logger = trt.Logger(trt.Logger.WARNING)
    builder = trt.Builder(logger)
    # From 11 there is no FP16 flag, and precision is whatever the file's types say.
    typed = not hasattr(trt.BuilderFlag, "FP16")
    explicit_batch = getattr(trt.NetworkDefinitionCreationFlag, "EXPLICIT_BATCH", None)
    network = builder.create_network(0 if explicit_batch is None else 1 << int(explicit_batch))
    parser = trt.OnnxParser(network, logger)
    if not parser.parse_from_file(job["typed_model" if typed else "model"]):
        raise RuntimeError("\n".join(str(parser.get_error(index)) for index in range(parser.num_errors)))

    config = builder.create_builder_config()
    if hasattr(config, "set_memory_pool_limit"):
        config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, job["workspace_mb"] << 20)
    else:
        config.max_workspace_size = job["workspace_mb"] << 20
    if hasattr(trt.BuilderFlag, "TF32"):
        config.clear_flag(trt.BuilderFlag.TF32)  # on by default, and no more exact than FP16
    if job["precision"] == "fp16" and not typed:
        if not builder.platform_has_fast_fp16:
            print("This GPU has no fast FP16, so it may be no quicker than FP32.", file=sys.stderr)
        config.set_flag(trt.BuilderFlag.FP16)
        if job["fp16_nodes"] is not None:
            # Not OBEY, which fails the build if a mere reshape has no FP32 kernel of its own.
            config.set_flag(trt.BuilderFlag.PREFER_PRECISION_CONSTRAINTS)
            _keep_in_fp32(trt, network, set(job["fp16_nodes"]))
    if any(spec["min_shape"] != spec["max_shape"] for spec in job["inputs"]):
        profile = builder.create_optimization_profile()
        for spec in job["inputs"]:
            profile.set_shape(spec["name"], spec["min_shape"], spec["shape"], spec["max_shape"])
        config.add_optimization_profile(profile)

    engine = builder.build_serialized_network(network, config)
    if engine is None:
        raise RuntimeError("If its log above finds no implementation for a layer, deploy with a larger workspace_mb.")
    return bytes(engine)


def _keep_in_fp32(trt: Any, network: Any, fp16_nodes: Any) -> None:
    """Pins all but the layers known to be safe, because the parser adds unnamed layers around a node's own."""
    for index in range(network.num_layers):
        layer = network.get_layer(index)
        outputs = [layer.get_output(number) for number in range(layer.num_outputs)]
        if layer.name not in fp16_nodes and all(output.dtype == trt.float32 for output in outputs):
            layer.precision = trt.float32
            for number in range(len(outputs)):
                layer.set_output_type(number, trt.float32)


if __name__ == "__main__":
    import tensorrt

    try:
        serialised = build(tensorrt, json.load(sys.stdin))
    except RuntimeError as error:
        sys.exit(str(error))
    with open(sys.argv[1], "wb") as file:
        file.write(serialised)
