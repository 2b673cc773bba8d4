"""Exports text models with a key-value cache, with the inputs and outputs that transformers.js expects."""
import hashlib

import onnx
import torch
from onnx import TensorProto, helper
from transformers import DynamicCache


class Calling(torch.nn.Module):
    """`call(*inputs)` as a module that owns `model`."""

    def __init__(self, model, call):
        super().__init__()
        self.model, self.call = model, call

    def forward(self, *inputs):
        return self.call(*inputs)


def export(model, call, inputs, outputs, path):
    """`inputs` maps a name to an example and its changing axes, and `outputs` maps a name to its changing axes."""
    axes = {**{name: changing for name, (_, changing) in inputs.items()}, **outputs}
    examples = tuple(example for example, _ in inputs.values())
    options = dict(input_names=list(inputs), output_names=list(outputs), dynamic_axes=axes, opset_version=14)
    torch.onnx.export(Calling(model, call).eval(), examples, path, dynamo=False, **options)


def ids(length, name):
    return torch.ones(2, length, dtype=torch.int64), {0: "batch_size", 1: name}


def cache_axes(length):
    return {0: "batch_size", 2: length}


def in_layers(tensors, count):
    return tuple(tuple(tensors[i : i + count]) for i in range(0, len(tensors), count))


def flattened(cache):
    return [tensor for layer in cache for tensor in layer]


def export_causal(model, folder):
    """Writes model.onnx, which takes a prompt or a token."""
    example = flattened(model(torch.ones(2, 5, dtype=torch.int64)).past_key_values)
    names = [f"{i // 2}.{('key', 'value')[i % 2]}" for i in range(len(example))]

    def call(input_ids, attention_mask, position_ids, *past):
        cache = in_layers(past, 2)
        if model._supports_cache_class:
            cache = DynamicCache.from_legacy_cache(cache)
        result = model(input_ids, attention_mask=attention_mask, position_ids=position_ids, past_key_values=cache)
        return result.logits, *flattened(result.past_key_values)

    inputs = {
        "input_ids": ids(3, "sequence_length"),
        "attention_mask": ids(8, "past_sequence_length + 1"),
        "position_ids": ids(3, "sequence_length"),
        **{f"past_key_values.{name}": (x.detach(), cache_axes("past_sequence_length")) for name, x in zip(names, example)},
    }
    presents = {f"present.{name}": cache_axes("past_sequence_length + 1") for name in names}
    export(model, call, inputs, {"logits": {0: "batch_size", 1: "sequence_length"}, **presents}, folder / "model.onnx")


def as_branch(model, prefix, weights):
    """A model's graph as the body of an If. Its weights move to `weights`, where equal ones are kept once."""
    graph = model.graph
    names = {each.name: each.name for each in graph.input}
    for weight in graph.initializer:
        key = hashlib.sha1(weight.raw_data + str(weight.dims).encode()).hexdigest()
        names[weight.name], weight.name = key, key
        weights[key] = weight
    for node in graph.node:
        node.name = prefix + node.name
        for listed in (node.input, node.output):
            listed[:] = [name and names.get(name, prefix + name) for name in listed]
    outputs = [helper.make_tensor_value_info(prefix + each.name, TensorProto.FLOAT, None) for each in graph.output]
    return helper.make_graph(graph.node, prefix, [], outputs)


def merge_decoders(first, later):
    """One model that runs `later` if its input use_cache_branch is set, and otherwise `first`."""
    weights = {}
    branches = dict(else_branch=as_branch(first, "first", weights), then_branch=as_branch(later, "later", weights))
    choice = helper.make_node("If", ["use_cache_branch"], [each.name for each in first.graph.output], **branches)
    inputs = {each.name: each for each in [*first.graph.input, *later.graph.input]}
    flag = helper.make_tensor_value_info("use_cache_branch", TensorProto.BOOL, [1])
    graph = helper.make_graph([choice], "merged", [*inputs.values(), flag], first.graph.output, weights.values())
    return helper.make_model(graph, opset_imports=first.opset_import, ir_version=first.ir_version)


def export_seq2seq(model, folder):
    """Writes encoder_model.onnx and decoder_model_merged.onnx."""
    source = {"input_ids": ids(7, "encoder_sequence_length"), "attention_mask": ids(7, "encoder_sequence_length")}
    state_axes = source["input_ids"][1]
    encode = lambda input_ids, attention_mask: model.get_encoder()(input_ids, attention_mask)[0]
    export(model, encode, source, {"last_hidden_state": state_axes}, folder / "encoder_model.onnx")

    def decode(mask, input_ids, states, *past):
        given = dict(encoder_outputs=(states,), decoder_input_ids=input_ids, past_key_values=in_layers(past, 4) or None)
        result = model(attention_mask=mask, use_cache=True, **given)
        # The keys and values of the encoder never change, so later steps give empty ones.
        is_empty = lambda i: past and i % 4 >= 2
        presents = flattened(result.past_key_values)
        empty = lambda: torch.zeros(0, model.config.num_attention_heads, 1, int(presents[0].shape[3]))
        return result.logits, *(empty() if is_empty(i) else x for i, x in enumerate(presents))

    states = encode(*(example for example, _ in source.values())).detach()
    inputs = {
        "encoder_attention_mask": source["attention_mask"],
        "input_ids": ids(3, "decoder_sequence_length"),
        "encoder_hidden_states": (states, state_axes),
    }
    example = [x.detach() for x in decode(*(example for example, _ in inputs.values()))[1:]]
    sides = [("decoder", "encoder")[i % 4 // 2] for i in range(len(example))]
    names = [f"{i // 4}.{side}.{('key', 'value')[i % 2]}" for i, side in enumerate(sides)]
    outputs = {
        "logits": {0: "batch_size", 1: "decoder_sequence_length"},
        **{f"present.{name}": cache_axes(f"{side}_length") for name, side in zip(names, sides)},
    }
    pasts = {f"past_key_values.{name}": (x, cache_axes(f"past_{side}_length")) for name, side, x in zip(names, sides, example)}
    path, parts = folder / "decoder_model_merged.onnx", []
    for given in (inputs, {**inputs, "input_ids": ids(1, "decoder_sequence_length"), **pasts}):
        export(model, decode, given, outputs, path)
        parts.append(onnx.load(path))
    onnx.save(merge_decoders(*parts), path)
